// Iceberg tables, with their freshness and a query to copy.
import { get } from "./api.js";
import { card, count, duration, el, link, note, pill, plural } from "./elements.js";

// copy selects the text where there is no clipboard, as over plain HTTP beyond loopback.
async function copy(button, query) {
  try {
    await navigator.clipboard.writeText(query.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(query);
    button.textContent = "Selected: now copy it";
  }
}

// freshness says "up to date" only of a table that is known to have a row for every record.
function freshness(table) {
  if (table.pending_offsets > 0) {
    return pill(table.problem ? "bad" : table.behind_seconds > 300 ? "warn" : "good", `${duration(table.behind_seconds)} behind`);
  }
  if (table.dead_letters === null) return pill("warn", "nothing pending; dead letters not counted");
  return table.dead_letters > 0 ? pill("warn", "nothing pending") : pill("good", "up to date");
}

function deadLetters(table) {
  return table.dead_letters > 0 && [
    note([`${plural(table.dead_letters, "record")} could not be decoded, and can be found in ${table.name}_dlt. Once the cause is mended, run `,
      el("code", `tarn table retry ${table.topic}`), "."], "bad"),
    table.dead_letter_reason && el("pre.reason", `Latest reason: ${table.dead_letter_reason}`),
  ];
}

function columns({ widening, numbered_columns: numbered }) {
  return [
    widening && note(`New rows wait while files are rewritten${widening.columns ? ` (${widening.columns})` : ""}: ` +
      `${count(widening.files_done)} of ${plural(widening.files, "file")} done.`),
    numbered && note(`Names clash, so ${numbered.join("; ")}.`),
  ];
}

function tableCard(table) {
  const query = el("pre", table.duckdb);
  return card(table.name,
    el("span.bar",
      table.lost_offsets > 0 && pill("bad", `${count(table.lost_offsets)} lost`),
      table.dead_letters > 0 && pill("bad", plural(table.dead_letters, "dead letter")),
      table.rest_values > 0 && pill("warn", `${plural(table.rest_values, "value")} in _rest`),
      freshness(table),
      table.duckdb !== "" && el("button", { type: "button", click: (event) => copy(event.target, query) }, "Copy the DuckDB query")),
    note(["From the topic ", link("topics", table.topic), `, with ${plural(table.pending_offsets, "record")} yet to be committed.`]),
    table.problem && note(table.problem, "bad"),
    deadLetters(table),
    columns(table),
    table.duckdb !== "" && query);
}

export const tablesPage = () => ({
  title: "Tables",
  filtered: true,
  async draw({ matches }) {
    const shown = (await get("tables")).tables.filter((table) => matches(table.name) || matches(table.topic));
    return shown.length > 0 ? shown.map(tableCard) : el("section.card", note("No tables to show. A topic gets one with iceberg.enable=true."));
  },
});
