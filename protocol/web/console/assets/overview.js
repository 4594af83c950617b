// The cluster's health at a glance.
import { get } from "./api.js";
import { bytes, card, compact, count, el, faint, pill, plural, table, tile } from "./elements.js";
import { groupsCard, inDanger } from "./groups.js";
import { hasProblems } from "./mirrors.js";
import { latestRate } from "./plots.js";
import { throughputCard, topicsTable, trouble } from "./topics.js";
import { heldBack } from "./volumes.js";

const shownRows = 5;

// worries returns a pill for each thing that is wrong, as far as the user may know.
function worries({ nodes, quorum, partitions }, groups, volumes, tables, mirrors) {
  const some = (tone, items, noun, fault, href) => items.length > 0 && el("a", { href }, pill(tone, `${plural(items.length, noun)} ${fault}`));
  return [
    quorum?.leader === null && pill("bad", "the quorum has no leader"),
    quorum?.recovery_held === true && pill("warn", "a recovery awaits confirmation"),
    some("bad", nodes.filter((node) => node.state !== "live"), "node", "down", "#/"),
    trouble(partitions),
    some("bad", [...new Set(groups.filter(inDanger).map((row) => row.group))], "group", "near or past retention", "#/groups"),
    some("bad", volumes.filter((volume) => volume.path && volume.problem), "volume", "failed", "#/volumes"),
    some("warn", volumes.filter(heldBack), "volume", "holding writes back", "#/volumes"),
    some("warn", tables.filter((row) => row.problem), "table", "failing", "#/tables"),
    some("warn", tables.filter((row) => row.dead_letters > 0), "table", "with dead letters", "#/tables"),
    some("warn", mirrors.filter(hasProblems), "mirror", "with problems", "#/mirrors"),
  ].filter(Boolean);
}

export const overviewPage = () => ({
  title: "Overview",
  async draw({ cluster, topics, beside }) {
    const [{ groups, problem }, { volumes }, { tables }, { mirrors }] = await Promise.all([
      get("groups"), cluster.quorum ? get("volumes") : { volumes: [] }, get("tables"), cluster.quorum ? get("mirrors") : { mirrors: [] },
    ]);
    const wrong = worries(cluster, groups, volumes, tables, mirrors);
    beside(wrong.length > 0 ? wrong : pill("good", "healthy"));

    const own = topics.filter((topic) => !topic.internal);
    const size = (field) => own.reduce((sum, topic) => sum + (topic[field] ?? 0), 0);
    const brokers = cluster.nodes.filter((node) => node.roles.includes("broker"));
    const live = brokers.filter((node) => node.state === "live").length;
    const rates = new Map(own.map((topic) => [topic, latestRate([topic]) ?? 0]));
    const role = (node, name) => (name === "controller" && node.id === cluster.quorum?.leader ? "controller (leader)" : name);
    return [
      el("div.tiles",
        tile("Brokers", `${live} of ${brokers.length}`, "live", live < brokers.length ? "bad" : ""),
        tile("Topics", count(own.length), plural(own.reduce((sum, topic) => sum + topic.partitions.total, 0), "partition")),
        tile("Records/s", compact(latestRate(own)), "written"),
        tile("On disks", bytes(size("local_bytes")), "in each copy"),
        tile("In the bucket", bytes(size("bucket_bytes")), "of topics' records")),
      el("div.columns", throughputCard(own), card("Nodes", null, table(cluster.nodes, [
        ["Id", (node) => node.id, "number"],
        ["Roles", (node) => node.roles.map((name) => role(node, name)).join(", ")],
        ["Address", (node) => node.address || faint("–")],
        ["Rack", (node) => node.rack || faint("–")],
        ["State", (node) => pill(node.state === "live" ? "good" : "bad", node.state)],
      ]))),
      groupsCard("Groups nearest to losing records", groups.slice(0, shownRows), problem),
      card("Busiest topics", el("a", { href: "#/topics" }, "All topics"), topicsTable(own.sort((a, b) => rates.get(b) - rates.get(a)).slice(0, shownRows))),
    ];
  },
});
