#!/usr/bin/env bash
# Has the latest release of natsched write a store with every kind of record,
# and saves beside it what that release reports of the store.
#
#   write-store.sh PATH-TO-NATSCHED FOLDER
set -euo pipefail
natsched=$1 out=$2 store=$(mktemp -d)
log=$store/log
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$store"' EXIT

serve() {
	"$natsched" serve --listen 127.0.0.1:0 --store "$store" --http off --allow-callback hooks.test "$@" 2>"$log" &
	server=$!
	sleep 2
	NATS_URL=$(grep -om1 'nats://[0-9.:]*' "$log")
	export NATS_URL
}
stop() { kill "$server" && wait "$server"; }
n() { "$natsched" "$@" </dev/null; }

# confirm_late ID SUBJECT adds a job, and as a plain subscriber replies once it has been taken for unconfirmed.
confirm_late() {
	exec 3<>"/dev/tcp/127.0.0.1/${NATS_URL##*:}"
	printf 'CONNECT {"verbose":false,"headers":true}\r\nSUB %s 1\r\n' "$2" >&3
	n add "$2" "$1" --id "$1" --delay 0
	reply=$(grep -am1 '^HMSG' <&3 | cut -d' ' -f4)
	sleep 3
	printf 'PUB %s 0\r\n\r\n' "$reply" >&3
	sleep 1
	exec 3>&-
}

# So much waste seals the first bucket, and is then trimmed.
serve --keep-fired 0
n add later.anchor '' --id anchor --delay 1d
for i in $(seq 150); do head -c 1000000 /dev/zero | "$natsched" add later.waste --id "waste$i" --delay 1d; done
n rm --all --yes && sleep 5
stop

serve
n add later.once 'once' --id once --at 2090-01-01T00:00:00Z -H 'Trace: 1' -H 'Trace: 2'
n add later.cron 'cron' --id cron --cron '0 0 9 ? * 6 2090' --zone Europe/Berlin --dialect quartz --jitter 5s
n add later.period 'period' --id period --at 2090-01-01T00:00:00Z --period 1h --repeat 3 --misfire all
n add later.paused 'paused' --id paused --delay 1d && n pause paused
n add 'https://user:pw@hooks.test/reports?key=1' 'hook' --id hook --at 2090-01-01T00:00:00Z --method PUT

n add later.every 'every' --id every --at 2090-01-31T09:00:00Z --every 1mo --zone Asia/Tokyo
n add later.keyed 'keyed' --id keyed --at 2090-01-01T00:00:00Z --key customer-1 --priority 3 --tags a,b --backoff 1d,3d
n add later.shifted 'shifted' --id shifted --cron '0 9 * * *' --at 2090-01-01T00:00:00Z && n shift shifted --by 2h
n add later.updated 'first' --id updated --at 2090-01-01T00:00:00Z && n update updated 'second'
n set-calendar gone --weekdays MON && n remove-calendar gone
n set-calendar office --weekdays SAT,SUN --holidays DE --dates 2090-01-02 --windows 22:00-07:00
n add later.office 'office' --id office --at 2090-01-01T12:00:00Z --calendar office
n apply "$(dirname "$0")/set.yaml"

# Waste behind those jobs makes compaction copy them.
for _ in $(seq 12); do head -c 500000 /dev/zero | "$natsched" add later.waste --id waste --delay 1d; done
n rm waste && sleep 3

# Removals by range and by URL, each beside a job that they spare.
n add later.gone '' --id gone --at 2091-01-01T00:00:00Z
n rm --from 2090-06-01T00:00:00Z --to 2092-01-01T00:00:00Z --yes
n add 'https://hooks.test/gone?key=1' '' --id hook-gone --delay 1d
n add 'https://hooks.test/kept?key=1' '' --id hook-kept --at 2090-01-01T00:00:00Z
n rm --all --target 'https://hooks.test/gone?key=1' --yes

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
confirm_late confirmed plain.late
kill $(jobs -p | tail -n 2)
n standby 'stopped.>'
n standby
n replay delivered --from -1h --to now
n add later.requested requested --id requested --delay 1d --request-id request-1

n export - | grep -v -e '^{"set_calendar"' -e '^{"register"' | sort >"$out/jobs.jsonl"
n calendars --json >"$out/calendars.jsonl"
n history --json >"$out/history.jsonl"
n runners --json | sed -E 's/,"(backlog|oldest_due)":[^,}]+//g' >"$out/runners.jsonl"
date -u +%FT%TZ >"$out/written-at"
stop

# These find no room, and the second is removed while it waits.
serve --max-jobs 1
n add later.waiting 'waiting' --id waiting --at 2090-01-01T00:00:00Z --submit
n add later.withdrawn '' --id withdrawn --at 2090-01-01T00:00:00Z --submit
n rm withdrawn
stop

(cd "$store" && rm -rf jetstream/*/streams/natsched-reserve-* && zip -qr9X - jetstream) >"$out/store.zip"
