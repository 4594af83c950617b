// Walks through the console as a user would: node drive.js URL SCREENSHOTS MARKUP
const assert = require("node:assert/strict");
const path = require("node:path");
const { chromium } = require("playwright-core");

const [url, screenshots, markup] = process.argv.slice(2);

async function walk(browser) {
  const context = await browser.newContext({ viewport: { width: 1240, height: 800 }, permissions: ["clipboard-read", "clipboard-write"] });
  const page = await context.newPage();
  page.setDefaultTimeout(90000);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(`${url}/`) || faults.push(`a request to ${request.url()}`));

  const see = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
  const follow = (name) => page.getByRole("link", { name, exact: true }).first().click();
  const press = (name) => page.getByRole("button", { name, exact: true }).click();
  async function look(name) {
    assert.equal(await page.locator("main img, td b, h1 b").count(), 0, `${name} has users' text as markup`);
    assert.doesNotMatch(await page.locator("body").innerText(), /undefined|NaN|\[object/);
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is wider than the window`);
    const broken = await page.locator("td a").evaluateAll((links) => links.filter((a) => a.text.length < 16 && a.offsetHeight > 30).map((a) => a.text));
    assert.deepEqual(broken, [], `${name} breaks short names`);
    await page.screenshot({ path: path.join(screenshots, `${name}.png`), fullPage: true });
    console.log(`${name}.png`);
  }

  await page.goto(url);
  await see(".tile", "3 of 3");
  await see(".pill", "near or past retention");
  await follow("Topics");
  await see("tr", /orders\s*diskless/);
  await see("tr", /payments\s*classic/);
  await page.getByLabel("Filter by name").fill("PAY");
  await see("h2", /^1 topic$/);
  await page.getByLabel("Filter by name").fill("");

  await follow("payments");
  await see(".records td", "kettle");
  await press("Oldest");
  await see(".records td", '{"id":0,');
  await press("Newer");
  await see(".records td", '{"id":60,');
  await page.getByLabel("Partition").fill("1");
  await page.getByLabel("Offset").fill("7");
  await page.getByLabel("Offset").press("Enter");
  await see(".records tbody tr:first-child", '{"id":22,');
  await see(".plot small.from", "ago");
  await look("topic");

  await follow("Topics");
  await follow("oddities");
  await see(".records td", "00 ff 10");
  await see(".records td", "the start of 24.4 KiB");
  assert.deepEqual(await page.locator(".records tbody tr:first-child pre").allTextContents(), [markup, markup, `${markup}: ${markup}`]);
  await see("h2", "Configs");
  await look("records");

  await follow("Topics");
  await follow("invoices");
  await see(".records td", `{"number":9007199254740993,"note":${JSON.stringify(markup)}}`);
  await see(".records td", "AVRO schema 1");
  await look("decoded");

  await follow("Topics");
  await see("tr", /readings\s*tiered/);
  await follow("readings");
  await see(".records td", "kettle");
  await page.locator("section.card", { hasText: "Disks and bucket" }).locator("tbody tr", { hasText: /^0\s*tiered\s*[01]\s*1/ }).waitFor();
  await look("tiered");

  await follow("Groups");
  await see("tbody tr:first-child", /archiver.*800 lost/);
  await see("tbody tr:nth-child(2)", "recommender");
  await see("h2", "Worst first");
  const place = await page.evaluate(() => {
    const row = [...document.querySelectorAll("tr")].find((tr) => tr.textContent.includes("fraud-check"));
    const [gauge, read] = [".gauge", ".read"].map((selector) => row.querySelector(selector));
    const [, done, left] = gauge.title.replaceAll(",", "").match(/(\d+) read and (\d+) unread/).map(Number);
    return { done, drawn: read.offsetWidth / gauge.offsetWidth, wanted: done / (done + left) };
  });
  assert.equal(place.done, 21000);
  assert.ok(Math.abs(place.drawn - place.wanted) < 0.01, JSON.stringify(place));
  await look("groups");
  await follow(markup);
  await see("th", "Partition");
  assert.equal(await page.title(), `${markup} · Tarn`);
  assert.equal(await page.locator("tbody tr").count(), 3);
  await look("group");

  await follow("Tables");
  const webhooks = page.locator("section.card", { hasText: "default.webhooks" });
  await webhooks.locator(".pill", { hasText: "1 dead letter" }).waitFor();
  assert.match(await webhooks.locator("pre.reason").textContent(), /'<'/);
  assert.doesNotMatch(await webhooks.innerText(), /up to date/);
  await page.getByRole("button", { name: "Copy the DuckDB query" }).first().click();
  await page.waitForFunction(async () => (await navigator.clipboard.readText()).includes('FROM tarn."default"."orders"'));
  await look("tables");

  await follow("Mirrors");
  const mirror = (name) => page.locator("section.card", { has: page.getByRole("heading", { name, exact: true }) });
  await mirror("old").locator("tr", { hasText: /shipments\s*3\s*0\s*0 s\s*ready to promote/ }).waitFor();
  await mirror("old").locator("code", { hasText: markup }).waitFor();
  await mirror("retired").locator("tr", { hasText: /returns\s*3\s*unknown\s*unknown\s*not ready/ }).waitFor();
  await look("mirrors");
  await follow("shipments");
  await see("section.card", /read-only.*tarn mirror promote old/);
  await see(".records td", "kettle");
  await look("mirrored");

  await follow("Volumes");
  await see("tbody tr:nth-child(3) i.hard");
  await look("volumes");

  await follow("Overview");
  await see(".plot small.from", /[3-5]\d s ago|min/);
  await see(".pill", "1 table with dead letters");
  await look("overview");
  await page.emulateMedia({ colorScheme: "dark" });
  await follow("Topics");
  await see("h2", "topics");
  await look("topics-dark");
  await page.setViewportSize({ width: 420, height: 800 });
  await follow("Overview");
  await see(".tile");
  await look("overview-narrow");
  assert.deepEqual(faults, []);

  assert.ok(await page.evaluate(() => { try { document.body.innerHTML = "<b>"; } catch { return true; } }), "the policy lets a string become markup");
  await page.goto(`${url}/#/topics/absent`);
  await see(".live p.bad", 'there is no topic "absent"');
  await context.setOffline(true);
  await see("#trouble", "the broker does not answer");
  await context.setOffline(false);
  await page.locator("#trouble").waitFor({ state: "hidden" });

  // The same node under another name is another site.
  const [elsewhere, target] = [`${url.replace("127.0.0.1", "localhost")}/livez`, `${url}/api/v1/topics`];
  await page.goto(elsewhere);
  const [crossing] = await Promise.all([page.waitForResponse(target), page.evaluate((to) => { location.href = to; }, target)]);
  assert.equal(crossing.status(), 403);
}

(async () => {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-quic", "--disable-gpu"] });
  try {
    await walk(browser);
  } finally {
    await browser.close();
  }
})().catch((error) => {
  console.error(error);
  process.exit(1);
});
