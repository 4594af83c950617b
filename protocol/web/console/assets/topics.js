// The list of topics, and one topic.
import { get } from "./api.js";
import { bytes, card, compact, count, el, faint, link, pill, plural, table, tile } from "./elements.js";
import { groupsCard } from "./groups.js";
import { readOnlyCard } from "./mirrors.js";
import { latestRate, plot, series, sparkline } from "./plots.js";
import { recordBrowser } from "./records.js";

const places = { classic: "on the brokers' disks", tiered: "in the object store, and the latest on disks", diskless: "in the object store" };

const mode = (topic) => (topic.changing_partitions > 0 ? pill("warn", `changing to ${topic.mode}`) : pill(topic.mode, topic.mode));

const modeTile = (topic) => (topic.changing_partitions > 0
  ? tile("Mode", `changing to ${topic.mode}`, `${plural(topic.changing_partitions, "partition")} left`, "warn")
  : tile("Mode", topic.mode, places[topic.mode]));

// progress says what is left of a partition's change of mode, or of its uploads.
function progress(p) {
  if (p.changing_to && p.changing_to !== "diskless") return "waiting for replicas";
  if (p.offsets_to_upload > 0) return `${plural(p.offsets_to_upload, "offset")} to upload`;
  if (!p.changing_to) return faint("–");
  return p.offsets_to_upload === null && !p.sealed ? "waiting for its leader" : "handing over";
}

// storageCard is for a topic that has records in two places, or is changing mode.
const storageCard = (partitions) => card("Disks and bucket", el("small", "A record may be in both"), table(partitions, [
  ["Partition", (p) => p.partition, "number"],
  ["Mode", (p) => pill(p.mode, p.mode)],
  ["Local start", (p) => count(p.local_start_offset), "number"],
  ["Uploaded to", (p) => count(p.uploaded_to), "number"],
  ["On disk", (p) => bytes(p.local_bytes), "number"],
  ["In the bucket", (p) => bytes(p.bucket_bytes), "number"],
  ["Progress", progress],
]));

export function trouble({ offline, under_replicated }) {
  if (offline > 0) return pill("bad", `${count(offline)} offline`);
  return under_replicated > 0 && pill("warn", `${count(under_replicated)} under-replicated`);
}

export const topicsTable = (topics) => table(topics, [
  ["Topic", (topic) => [link("topics", topic.name), topic.internal && faint(" internal"), topic.mirror && faint(" read-only"), " ", trouble(topic.partitions)]],
  ["Mode", mode],
  ["Partitions", (topic) => count(topic.partitions.total), "number"],
  ["Records", (topic) => count(topic.records), "number"],
  ["Size", (topic) => bytes(topic.bytes), "number"],
  ["Records/s", (topic) => compact(latestRate([topic])), "number"],
  ["Throughput", (topic) => sparkline(series([topic], "rate"))],
], "No topics to show.");

export const throughputCard = (topics) => card("Records written", el("small", "per second"), plot(series(topics, "rate"), compact));

export const topicsPage = () => ({
  title: "Topics",
  filtered: true,
  draw({ topics, matches }) {
    const shown = topics.filter((topic) => matches(topic.name)).sort((a, b) => a.internal - b.internal);
    return card(plural(shown.length, "topic"), el("small", "Sizes are of one copy"), topicsTable(shown));
  },
});

export const topicPage = (name) => ({
  title: name,
  below: recordBrowser(name),
  async draw() {
    const [{ topic, partitions, configs }, { groups, problem }] = await Promise.all([get(`topics/${encodeURIComponent(name)}`), get("groups")]);
    const readers = groups.filter((row) => row.topic === name);
    const classic = partitions.some((p) => p.mode !== "diskless");
    const inTwoPlaces = partitions.some((p) => p.mode === "tiered" || p.uploaded_to !== null || p.changing_to);
    return [
      topic.mirror && readOnlyCard(topic),
      el("div.tiles",
        modeTile(topic),
        tile("Partitions", count(topic.partitions.total), trouble(topic.partitions) || "all available"),
        tile("Records", count(topic.records), `of ${count(topic.written)} ever written`),
        tile("Size", bytes(topic.bytes), "of one copy"),
        tile("Records/s", compact(latestRate([topic])), "written")),
      el("div.columns", throughputCard([topic]), card("Size", null, plot(series([topic], "bytes"), bytes, 1024))),
      readers.length > 0 && groupsCard("Groups", readers, problem),
      inTwoPlaces && storageCard(partitions),
      el("div.columns",
        card("Partitions", null, table(partitions, [
          ["Partition", (p) => p.partition, "number"],
          classic && ["Leader", (p) => p.leader ?? (p.mode === "diskless" ? faint("any") : pill("bad", "none"))],
          classic && ["Replicas", (p) => p.replicas.map((id) => [p.isr.includes(id) ? id : pill("warn", `${id} out of sync`), " "])],
          ["Start", (p) => count(p.start_offset), "number"],
          ["End", (p) => count(p.end_offset), "number"],
          ["Size", (p) => bytes(p.bytes), "number"],
        ].filter(Boolean))),
        configs && card("Configs", null, table(Object.entries(configs), [["Key", ([key]) => key], ["Value", ([, value]) => el("pre", value)]], "All have their defaults."))),
    ];
  },
});
