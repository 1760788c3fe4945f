// The part of the form that holds a job's payload and headers.

import { Refusal } from "./api.js";
import { fromText, toBase64, toText } from "./bytes.js";
import { h } from "./dom.js";
import { card, field, select } from "./widgets.js";

function parseHeaders(text) {
  const headers = Object.create(null);
  for (const line of text.split("\n").filter((line) => line.trim())) {
    const [, name, value] = line.match(/^\s*([^:\s]+)\s*:(.*)$/s) ?? [];
    if (!name) throw new Refusal("invalid_headers", `The header line “${line}” is not a name and a value: write it like Content-Type: application/json`);
    (headers[name] ??= []).push(value.trim());
  }
  return Object.keys(headers).length ? headers : null;
}

/** Returns the card, and changes, which gives only what the user has touched. */
export function contentEditor(job, bytes) {
  const text = toText(bytes);
  // A text box rewrites line ends, so such a payload is edited as base64.
  const asText = text !== null && !text.includes("\r");
  const encoding = select({ "aria-label": "How the payload is written" }, { text: "Text", base64: "Base64" }, asText ? "text" : "base64");
  const payload = h("textarea", { name: "payload", rows: 5, spellcheck: "false" }, asText ? text : toBase64(bytes));
  const headers = h("textarea", { name: "headers", rows: 2, spellcheck: "false", placeholder: "Content-Type: application/json" },
    Object.entries(job.headers ?? {}).flatMap(([name, values]) => values.map((value) => `${name}: ${value}`)).join("\n"));
  const encoded = () => (encoding.value === "text" ? toBase64(fromText(payload.value)) : payload.value.replaceAll(/\s/g, ""));
  const before = { payload: encoded(), headers: headers.value };

  // The stored payload is converted. What the user has typed is read the new way.
  encoding.onchange = () => {
    if (payload.value !== payload.defaultValue) return;
    if (!asText) encoding.value = "base64";
    payload.value = payload.defaultValue = encoding.value === "text" ? text : toBase64(bytes);
  };

  return {
    element: card("Message", h("div.fields", field("Payload", payload, "", true), field("Headers", headers, "One on each line.", true)), encoding),
    changes: () => ({
      ...(encoded() !== before.payload && { payload: encoded() || null }),
      ...(headers.value !== before.headers && { headers: parseHeaders(headers.value) }),
    }),
  };
}
