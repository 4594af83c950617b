// Mirrors of other clusters, with how far each one and each of its topics is from its promotion.
import { get } from "./api.js";
import { bytes, card, count, duration, el, faint, link, note, pill, plural, table } from "./elements.js";

const tones = { mirroring: "good", paused: "warn", promoting: "warn", promoted: "good", stopped: "warn" };

const records = (lag) => (lag.lag_records === null ? "unknown" : count(lag.lag_records));
const seconds = (lag) => (lag.lag_seconds === null ? "unknown" : duration(lag.lag_seconds));

// harms lists what has gone wrong with a topic's copy.
const harms = (topic) => [
  topic.problem,
  topic.stopped_partitions > 1 && `${plural(topic.stopped_partitions, "partition")} have stopped`,
  topic.missed_records > 0 && `the source deleted ${plural(topic.missed_records, "record")} that had not been copied`,
  topic.may_lack_tombstones && "keys that the source has deleted may still have a value here",
].filter(Boolean);

export const hasProblems = (mirror) => mirror.problems?.length > 0 || mirror.topics.some((topic) => harms(topic).length > 0);

// readiness says whether a mirror or a topic could be promoted at once, and otherwise why not.
function readiness(lag) {
  if (lag.ready) return pill("good", "ready to promote");
  if (lag.lag_records === null) return pill("warn", "not ready: lag unknown");
  if (lag.source_written) return pill("warn", "not ready: source in use");
  return pill("warn", lag.lag_records > 0 ? "not ready: catching up" : "not ready");
}

const topicsTable = (topics, whenEmpty) => table(topics, [
  ["Topic", (topic) => link("topics", topic.name)],
  ["Partitions", (topic) => count(topic.partitions), "number"],
  ["Records behind", records, "number"],
  ["Time behind", seconds, "number"],
  ["Promotion", readiness],
  ["Problems", (topic) => (harms(topic).length > 0 ? harms(topic).map((harm) => note(harm, "bad")) : faint("none")), "wide"],
], whenEmpty);

function summary(mirror) {
  const from = ["From ", el("code", mirror.source.join(", ")), ", the topics ", el("code", mirror.pattern),
    mirror.exclude && [" but not ", el("code", mirror.exclude)]];
  if (mirror.state === "promoted") {
    const aborted = mirror.aborted_transactions > 0 && ` The promotion aborted ${plural(mirror.aborted_transactions, "open transaction")}.`;
    return note([from, ". They now take writes.", aborted]);
  }
  return note([from, `, at up to ${bytes(mirror.bytes_per_second)}/s. Records behind: ${records(mirror)}. Time behind: ${seconds(mirror)}.`]);
}

function mirrorCard(mirror, matches) {
  const promoted = mirror.state === "promoted";
  const topics = mirror.topics.filter((topic) => matches(mirror.name) || matches(topic.name));
  topics.sort((a, b) => harms(b).length - harms(a).length); // A long table is cut short.
  return card(mirror.name,
    el("span.bar", pill(tones[mirror.state], mirror.state), !promoted && readiness(mirror)),
    summary(mirror),
    mirror.problems?.map((problem) => note(problem, "bad")),
    mirror.refusal && note(`The last promotion was called off: ${mirror.refusal}`, "warn"),
    !promoted && topicsTable(topics, mirror.surveyed ? "No topics to show." : "The source's topics have yet to be looked at."));
}

export const mirrorsPage = () => ({
  title: "Mirrors",
  filtered: true,
  async draw({ matches }) {
    const shown = (await get("mirrors")).mirrors.filter((mirror) => matches(mirror.name) || mirror.topics.some((topic) => matches(topic.name)));
    if (shown.length > 0) return shown.map((mirror) => mirrorCard(mirror, matches));
    return el("section.card", note(["No mirrors to show. ", el("code", "tarn mirror start"), " copies topics from another cluster."]));
  },
});

// readOnlyCard is for the page of a topic that a mirror keeps.
export const readOnlyCard = (topic) => el("section.card",
  note([pill("warn", "read-only"), " This topic is a copy that the mirror ", el("a", { href: "#/mirrors" }, topic.mirror), " keeps. It refuses producers until ",
    el("code", `tarn mirror promote ${topic.mirror}`), "."], ""));
