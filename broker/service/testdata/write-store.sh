#!/usr/bin/env bash
# Has a released natsched write a store with every kind of record, and saves
# beside it what that release reports of the store. Needs the nats command.
#
#   write-store.sh PATH-TO-NATSCHED FOLDER
set -euo pipefail
natsched=$1 out=$2 store=$(mktemp -d)
export NATS_URL=nats://127.0.0.1:4993
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$store"' EXIT

serve() {
	"$natsched" serve --listen 127.0.0.1:4993 --store "$store" --http off --allow-callback hooks.test "$@" &
	server=$!
	sleep 2
}
stop() { kill "$server" && wait "$server"; }
n() { "$natsched" "$@" </dev/null; }

serve
n add later.once 'once' --id once --at 2090-01-01T00:00:00Z -H 'Trace: 1' -H 'Trace: 2'
n add later.cron 'cron' --id cron --cron '0 0 9 ? * 6 2090' --zone Europe/Berlin --jitter 5s --grace 5m
n add later.period 'period' --id period --at 2090-01-01T00:00:00Z --period 1h --repeat 3 --misfire all
n add later.paused 'paused' --id paused --delay 1d && n pause paused
n add 'https://user:pw@hooks.test/reports?key=1' 'hook' --id hook --at 2090-01-01T00:00:00Z --method PUT

# Waste behind those jobs makes compaction copy them.
for _ in $(seq 12); do head -c 500000 /dev/zero | "$natsched" add later.waste --id waste --delay 1d; done
n rm waste && sleep 3

# Removals by range and by a URL as it is shown, each beside a job that they spare.
n add later.gone '' --id gone --at 2091-01-01T00:00:00Z
n rm --from 2090-06-01T00:00:00Z --to 2092-01-01T00:00:00Z --yes
n add 'https://hooks.test/gone?key=1' '' --id hook-gone --delay 1d
n add 'https://hooks.test/kept?key=1' '' --id hook-kept --at 2090-01-01T00:00:00Z
n rm --all --target 'https://hooks.test/gone?key=REDACTED' --yes

"$natsched" work 'done.>' -- true &
"$natsched" work 'fail.>' --rate 50 --ack 1m -- false &
sleep 1
n add done.once 'delivered' --id delivered --delay 0
n add done.period 'running' --id running --delay 0 --period 1d
n add fail.dead 'dead' --id dead --delay 0 --attempts 1
n add fail.retry 'retrying' --id retrying --delay 0 --backoff 1d
n add nobody.skipped '' --id skipped --at 2020-01-01T00:00:00Z --misfire skip
n add nobody.held 'held' --id held --delay 0
n add later.taken 'taken' --id taken --at 2090-01-01T00:00:00Z --submit
sleep 1
kill $(jobs -p | tail -n 2)
n standby
n replay delivered --from -1h --to now
nats request sched.default.add -H Nats-Msg-Id:request-1 -H Sched-Id:requested -H Sched-Target:later.requested -H Sched-Delay:1d requested

n export - | sort >"$out/jobs.jsonl"
n history --json >"$out/history.jsonl"
n runners --json >"$out/runners.jsonl"
date -u +%FT%TZ >"$out/written-at"
stop

serve --tenant other
n add later.waiting 'waiting' --id waiting --at 2090-01-01T00:00:00Z --submit
stop
(cd "$store" && rm -rf jetstream/*/streams/{*-other,natsched-reserve-*} && zip -qr9X - jetstream) >"$out/store.zip"
