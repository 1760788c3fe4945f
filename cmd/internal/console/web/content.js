// The part of the form that holds a job's payload and headers.

import { toast } from "./action.js";
import { Refusal } from "./api.js";
import { fromBase64, fromText, toBase64, toText } from "./bytes.js";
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

/** Base64 as text, or null if it is not that. A text box rewrites line ends, so it cannot hold a carriage return. */
function editableText(base64) {
  try {
    const text = toText(fromBase64(base64));
    return text?.includes("\r") ? null : text;
  } catch {
    return null;
  }
}

/** Returns the card, and changes, which gives only what the user has touched. */
export function contentEditor(job, bytes) {
  const text = editableText(toBase64(bytes));
  const asText = text !== null;
  const encoding = select({ "aria-label": "How the payload is written" }, { text: "Text", base64: "Base64" }, asText ? "text" : "base64");
  const payload = h("textarea", { name: "payload", rows: 5, spellcheck: "false" }, asText ? text : toBase64(bytes));
  const headers = h("textarea", { name: "headers", rows: 2, spellcheck: "false", placeholder: "Content-Type: application/json" },
    Object.entries(job.headers ?? {}).flatMap(([name, values]) => values.map((value) => `${name}: ${value}`)).join("\n"));
  const encoded = () => (encoding.value === "text" ? toBase64(fromText(payload.value)) : payload.value.replaceAll(/\s/g, ""));
  const before = { payload: encoded(), headers: headers.value };

  // The bytes stay the same, however they are written.
  encoding.onchange = () => {
    const converted = encoding.value === "base64" ? toBase64(fromText(payload.value)) : editableText(payload.value);
    if (converted !== null) return void (payload.value = converted);
    encoding.value = "base64";
    toast("These bytes are not text that a text box would keep, so they stay in base64.", "bad");
  };

  return {
    element: card("Message", h("div.fields", field("Payload", payload, "", true), field("Headers", headers, "One on each line.", true)), encoding),
    changes: () => ({
      ...(encoded() !== before.payload && { payload: encoded() || null }),
      ...(headers.value !== before.headers && { headers: parseHeaders(headers.value) }),
    }),
  };
}
