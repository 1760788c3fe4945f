// Writes src/generated from the OpenAPI file. Every build runs it, so the types cannot go stale.
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { URL } from "node:url";
import openapiTS, { astToString, stringToAST } from "openapi-typescript";
import { parse } from "yaml";

const api = parse(await readFile(new URL("../../../../cmd/internal/console/openapi.yaml", import.meta.url), "utf8"));
const { schemas } = api.components;
const folder = new URL("../src/generated/", import.meta.url);

/** These operations have methods of their own in client.ts. Each other one gets a generated method. */
const handwritten = ["add", "submit", "batch", "get", "payload", "list", "history", "export", "import"];

/** The types of the values that are converted, in a request and in a reply. */
const converted = {
  time: { requests: "Date | string", replies: "Date" },
  duration: { requests: "number | string", replies: "string" },
  durations: { requests: "number | string | (number | string)[]", replies: "string" },
  rate: { requests: "number | string", replies: "number" },
  bytes: { requests: "Uint8Array | string", replies: "Uint8Array" },
  headers: { requests: "Record<string, string | string[]>", replies: "Record<string, string[]>" },
  exported: { requests: "{ id: string; [field: string]: unknown }", replies: "{ id: string; [field: string]: unknown }" },
};

const camel = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
const nameOf = (schema) => schema?.$ref?.split("/").pop();
const parts = (schema) => [schema, ...(schema.allOf ?? []).flatMap(parts)];
const field = (name, property) => parts(schemas[name]).find((part) => part.properties?.[property]).properties[property];

// The file has these as plain text, since the scheduler takes more spellings than any format names.
const mark = (kind, ...marked) => marked.forEach((schema) => (schema.kind = kind));
mark("time", schemas.Time, field("Spec", "at"), field("Spec", "until"), field("PreviewQuery", "after"));
mark("duration", schemas.Duration, field("Registration", "ack"), field("Shift", "by"));
mark("durations", field("Spec", "backoff"));
mark("rate", schemas.Rate);
mark("bytes", field("Spec", "payload"));
mark("headers", schemas.Headers);
mark("exported", schemas.Exported);

// A payload is given as bytes, as text or through a Kind, so JSON's other ways to write one are left out.
delete schemas.Spec.properties.payload_text;
delete schemas.Spec.properties.payload_json;

// The file says in words that an update has a job's fields.
const clearable = Object.entries(schemas.Spec.properties).map(([name, schema]) => [name, { ...schema, nullable: true }]);
const { description, properties } = schemas.Update;
schemas.Update = { type: "object", description, required: ["id"], properties: { ...Object.fromEntries(clearable), ...properties } };

/** Gives a schema with its fields in camel case, and with what is converted left for `transform`. */
function restyled(schema) {
  if (schema.kind) return { type: "string", kind: schema.kind, nullable: schema.nullable, description: schema.description };
  if (schema.$ref && schema.nullable) return { allOf: [{ $ref: schema.$ref }], nullable: true };
  return {
    ...schema,
    ...(schema.items && { items: restyled(schema.items) }),
    ...(schema.allOf && { allOf: schema.allOf.map(restyled) }),
    ...(schema.required && { required: schema.required.map(camel) }),
    ...(schema.properties && { properties: Object.fromEntries(Object.entries(schema.properties).map(([name, s]) => [camel(name), restyled(s)])) }),
  };
}

async function types(direction) {
  const components = { schemas: Object.fromEntries(Object.entries(schemas).map(([name, schema]) => [name, restyled(schema)])) };
  const transform = ({ kind, nullable }) => kind && stringToAST(`type T = ${converted[kind][direction]}${nullable ? " | null" : ""}`)[0].type;
  const options = { transform, rootTypes: true, rootTypesNoSchemaPrefix: true };
  return astToString(await openapiTS({ openapi: api.openapi, info: api.info, components }, options));
}

/** Says where the values to convert lie within a schema. It is the `Shape` of convert.ts. */
function shapeOf(schema) {
  if (!schema || schema.kind) return schema?.kind;
  if (schema.$ref || schema.items) return shapeOf(schemas[nameOf(schema)] ?? schema.items);
  const fields = Object.entries(schema.properties ?? {}).map(([name, s]) => [camel(name), shapeOf(s)]);
  const shape = Object.assign({}, ...(schema.allOf ?? []).map(shapeOf), Object.fromEntries(fields.filter(([, s]) => s)));
  return Object.keys(shape).length > 0 ? shape : undefined;
}

const operations = Object.entries(api.paths)
  .map(([path, { post }]) => [path.split("/").pop(), post])
  // Over NATS only a worker pulls, and its answer is a frame.
  .filter(([op, post]) => post && op !== "jobs" && op !== "pull")
  .map(([op, post]) => ({
    op,
    summary: post.summary,
    request: nameOf(post.requestBody?.content["application/json"].schema),
    reply: nameOf(post.responses[200].content["application/json"]?.schema),
  }));

function method({ op, summary, request, reply }) {
  const optional = request === "Hold" || request?.endsWith("Query") && schemas[request].type === "object" && !schemas[request].required;
  const parameter = request ? `request: requests.${request}${optional ? " = {}" : ""}, ` : "";
  return `  /** ${summary}. */
  ${camel(op)}(${parameter}options?: CallOptions): Promise<replies.${reply}> {
    return this.call("${op}", ${request ? "request" : "{}"}, options);
  }
`;
}

/** Names the schemas that some others lead to, themselves included. */
function reached(names) {
  const found = new Set(names.filter(Boolean));
  for (const name of found) for (const [, next] of JSON.stringify(schemas[name]).matchAll(/schemas\/(\w+)/g)) found.add(next);
  return [...found];
}
const inRequests = reached(operations.map((o) => o.request)).filter((name) => name !== "Runner");
const inReplies = reached(["Event", ...operations.map((o) => o.reply)]).filter((name) => !inRequests.includes(name));
// These names would hide JavaScript's Set, and the Firing that a handler gets.
const renamed = { Set: "Set as JobSet", Firing: "Firing as FinishedFiring" };
const exported = (names) => names.map((name) => renamed[name] ?? name).join(", ");

const shapes = operations.map((o) => `  ${o.op}: ${JSON.stringify({ request: shapeOf(schemas[o.request]), reply: shapeOf(schemas[o.reply]) })},`);
const files = {
  "requests.ts": await types("requests"),
  "replies.ts": await types("replies"),
  "types.ts": `export type { ${exported(inRequests)} } from "./requests.js";
export type { ${exported(inReplies)} } from "./replies.js";
`,
  "operations.ts": `import type { Shape } from "../convert.js";
import type { CallOptions } from "../requester.js";
import type * as replies from "./replies.js";
import type * as requests from "./requests.js";

export type Operation = ${operations.map((o) => `"${o.op}"`).join(" | ")};

export const shapes: Record<Operation, { request?: Shape; reply?: Shape }> = {
${shapes.join("\n")}
};

export const eventShape: Shape = ${JSON.stringify(shapeOf(schemas.Event))};

/** The operations that take one JSON request and give one reply. */
export abstract class Operations {
  protected abstract call<Reply>(op: Operation, request: object, options?: CallOptions): Promise<Reply>;

${operations.filter((o) => !handwritten.includes(o.op)).map(method).join("\n")}}
`,
};
await mkdir(folder, { recursive: true });
for (const [name, text] of Object.entries(files)) {
  await writeFile(new URL(name, folder), `// Code generated by scripts/generate.js. DO NOT EDIT.\n${text}`);
}
