import { Assignment } from "./assignment.js";
import { readHeader } from "./firing.js";
import { eachHeader, readFrame } from "./frame.js";

/** The answer to a pull. */
export interface Answer {
  firings: Assignment[];
  /** These are tickets. */
  interrupts: string[];
  /** A stream captures some of the subject, so those firings are published. */
  subscribe: boolean;
}

/** Passes over a kind of message that it does not know, since a newer scheduler may say more. */
export function readAnswer(body: Uint8Array): Answer {
  const answer: Answer = { firings: [], interrupts: [], subscribe: false };
  for (const { header, payload } of readFrame(body)) {
    const a = new Assignment("", payload);
    eachHeader(header, (name, value) => {
      switch (name) {
        case "Sched-Fired-Ticket": a.ticket = value; break;
        case "Sched-Fired-Subject": a.firing.subject = value; break;
        case "Sched-Interrupt": answer.interrupts.push(value); break;
        case "Sched-Subscribe": answer.subscribe = true; break;
        default: readHeader(a.firing, name, value);
      }
    });
    if (a.ticket) answer.firings.push(a);
  }
  return answer;
}
