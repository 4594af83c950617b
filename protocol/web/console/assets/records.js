// The record browser. It reads only when it is asked to.
import { get } from "./api.js";
import { bytes, card, count, el, faint, note, present, table } from "./elements.js";

const pageSize = 20;

const hex = (base64) => Array.from(atob(base64), (c) => c.charCodeAt(0).toString(16).padStart(2, "0")).join(" ");
const spell = (data) => (data === null ? "null" : data.text ?? hex(data.base64));

function show(data) {
  if (data?.schema) {
    const { type, id, guid, message } = data.schema;
    const remarks = present([`${type} schema ${id ?? guid}`, message, data.json_truncated && `the start of ${bytes(data.bytes)}`]);
    return [el("pre", data.json), el("small", remarks.join(", "))];
  }
  if (data === null || data.bytes === 0) return faint(data ? "empty" : "null");
  const remarks = present([data.text === undefined && "binary", data.truncated && `the start of ${bytes(data.bytes)}`,
    data.decode_error && `not decoded: ${data.decode_error}`]);
  return [el("pre", spell(data)), el("small", remarks.join(", "))];
}

function time(ms) {
  const date = new Date(ms);
  return ms < 0 || isNaN(date) ? faint(ms < 0 ? "none" : ms) : date.toISOString().replace("T", " ").replace("Z", "");
}

export function recordBrowser(topic) {
  let [shown, latestAsked] = [null, 0];
  const button = (label, offset) => el("button", { type: "button", click: () => load(offset()) }, label);
  const partition = el("input", { type: "number", min: 0, value: 0, change: () => load() });
  const offset = el("input", { type: "number", min: 0, change: () => load(offset.value || undefined) });
  const first = () => shown.records[0]?.offset ?? shown.next_offset;
  const older = button("Older", () => Math.max(first() - pageSize, 0));
  const newer = button("Newer", () => shown.next_offset);
  const body = el("div.records");

  async function load(from) {
    const asked = ++latestAsked;
    const query = new URLSearchParams({ partition: partition.value || 0, limit: pageSize, ...(from !== undefined && { offset: from }) });
    const answer = await get(`topics/${encodeURIComponent(topic)}/records?${query}`).catch((error) => error);
    if (asked !== latestAsked) return;
    if (answer instanceof Error) {
      older.disabled = newer.disabled = true;
      body.replaceChildren(note(answer.message, "bad"));
      return;
    }
    shown = answer;
    if (document.activeElement !== offset) offset.value = first(); // Or it would undo what is being typed.
    [older.disabled, newer.disabled] = [first() <= shown.start_offset, shown.next_offset >= shown.end_offset];
    const held = shown.end_offset > shown.start_offset ? `The partition holds offsets ${count(shown.start_offset)} to ${count(shown.end_offset - 1)}.` : "The partition is empty.";
    body.replaceChildren(...present([
      table(shown.records, [
        ["Offset", (record) => record.offset, "number"],
        ["Time (UTC)", (record) => time(record.timestamp_ms)],
        ["Key", (record) => show(record.key)],
        ["Value", (record) => show(record.value)],
        ["Headers", (record) => [
          el("pre", record.headers.map(({ key, value }) => `${spell(key)}: ${spell(value)}${value?.truncated ? "…" : ""}`).join("\n")),
          record.more_headers && el("small", `and ${count(record.more_headers)} more`),
        ]],
      ], "No records here."),
      note(held),
    ]));
  }

  older.disabled = newer.disabled = true;
  load();
  return card("Records", el("span.bar", el("label", "Partition ", partition), el("label", "Offset ", offset),
    button("Oldest", () => 0), older, newer, button("Newest", () => undefined)), body);
}
