import { connect } from "@nats-io/transport-node";
import { work } from "./worker.js";

const nc = await connect({ servers: process.env.NATS_URL, maxReconnectAttempts: -1 });
const stopping = new AbortController();
process.once("SIGINT", () => stopping.abort());

const handle = ({ headers, payload }) => console.log(`${headers.get("Sched-Fired-Job")}: ${payload}`);
await work(nc, "orders.timeout", handle, { places: 16, timeout: 60_000, stop: stopping.signal });
await nc.close();
