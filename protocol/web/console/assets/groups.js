// Groups, each with its position inside the retention window.
import { get } from "./api.js";
import { card, count, duration, faint, legend, link, note, pill, table } from "./elements.js";
import { gauge } from "./plots.js";

const [dangerSeconds, warningSeconds] = [15 * 60, 6 * 3600];

export const inDanger = (row) => row.lost > 0 || (row.margin_seconds !== null && row.margin_seconds < dangerSeconds);

function position({ retained, lag, lost }) {
  const shownLost = lost && Math.min(Math.max(lost, retained / 50), retained / 3 || lost); // It must not crowd the window out.
  const [read, whole] = [retained - lag, retained + shownLost];
  return gauge(`${count(lost)} lost, ${count(read)} read and ${count(lag)} unread`, whole,
    [["lost", shownLost], ["read", read], ["unread", lag]], [["", lost ? 0 : whole ? read : 1]]);
}

function margin(row) {
  if (row.lost > 0) return pill("bad", `${count(row.lost)} lost`);
  if (row.margin_seconds === null) return faint("not at risk");
  return pill(inDanger(row) ? "bad" : row.margin_seconds < warningSeconds ? "warn" : "good", duration(row.margin_seconds));
}

export function groupsCard(title, rows, problem, byPartition = false) {
  return card(title, legend({ lost: "deleted unread", read: "read", unread: "unread" }),
    problem && note(`Rows may be missing or rough: ${problem}`, "warn"),
    table(rows, [
      !byPartition && ["Group", (row) => link("groups", row.group)],
      ["Topic", (row) => link("topics", row.topic)],
      byPartition && ["Partition", (row) => row.partition, "number"],
      ["Position, from oldest retained to newest", position, "wide"],
      ["Lag", (row) => count(row.lag), "number"],
      ["Oldest unread", (row) => (row.lag ? duration(row.lag_seconds) : faint("none")), "number"],
      ["Time until loss", margin, "number"],
    ].filter(Boolean), "No committed offsets to show."));
}

export const groupsPage = () => ({
  title: "Groups",
  filtered: true,
  async draw({ matches }) {
    const { groups, problem } = await get("groups");
    return groupsCard("Worst first", groups.filter((row) => matches(row.group) || matches(row.topic)), problem);
  },
});

export const groupPage = (name) => ({
  title: name,
  async draw() {
    const { groups, problem } = await get(`groups?group=${encodeURIComponent(name)}`);
    return groupsCard("Partitions, worst first", groups, problem, true);
  },
});
