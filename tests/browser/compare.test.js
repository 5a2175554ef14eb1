// Drives the pages of diff and trend in Chromium. SCREENSHOTS names a folder for pictures of them.
"use strict";

const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const { after, before, test } = require("node:test");
const { pathToFileURL } = require("node:url");
const { launchBrowser } = require("./browser.js");
const { HOSTILE, gpusample, inFolder } = require("./recordings.js");

let browser, page;
const problems = [];
before(async () => {
	browser = await launchBrowser();
	page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
	for (const event of ["pageerror", "console", "dialog"]) page.on(event, (what) => problems.push(`${event}: ${what}`));
	page.on("request", (request) => request.isNavigationRequest() || problems.push(request.url()));
});
after(() => browser.close());

/** Opens what the command writes. An error, a request, a dialog or an overflow fails the test. */
async function visit(command, name, body) {
	gpusample(`${command} -o ${name}.html`);
	problems.length = 0;
	await page.goto(pathToFileURL(inFolder(`${name}.html`)).href);
	assert.deepEqual(problems, []);
	for (const colorScheme of process.env.SCREENSHOTS ? ["light", "dark"] : []) {
		await page.emulateMedia({ colorScheme });
		await page.screenshot({ path: path.join(process.env.SCREENSHOTS, `${name}-${colorScheme}.png`), fullPage: true });
	}
	await body();
	for (const width of [420, 1280]) {
		await page.setViewportSize({ width, height: 800 });
		for (const box of await page.locator(width === 420 ? "html, .scrolls" : "html").all())
			assert.equal(await box.evaluate((one) => one.scrollWidth - one.clientWidth), 0, `at ${width} px`);
	}
	assert.equal(await page.locator("img, b").count(), 0);
	assert.deepEqual(problems, []);
}

const frame = (name) => page.locator("#flame").getByRole("button", { name });
const tint = async (locator) => (await locator.getAttribute("style")).match(/--(\w+)-fill\)(?! 0%)/)[1];

test("the diff says what differs, and ranks the slowdown first", () =>
	visit("diff before.data after.data --fail-above 50", "diff", async () => {
		assert.match(await page.textContent("#answer"), /^The worst slowdown is in gemm<float, 128>: \+(19|20)\.\d%.*1 slower, 1 faster, 1 new, 1 gone/);
		assert.match(await page.textContent("#gate"), /^Gate passed/);
		assert.equal(await page.locator("#filters").count(), 0);
		assert.match(await page.textContent("#differences"), /Driver.*12\.4.*12\.8.*libblas\.so\.2/);
		assert.match(await page.locator("#kernels > tbody > tr").first().innerText(), /^slower.*900 → 900.*<<<512,256>>>.*barrier.*96 → 128/s);
	}));

test("its flame graph colours what changed, zooms, and shows either run", () =>
	visit("diff before.data after.data", "flame", async () => {
		const expected = { "<<<512,256>>>": "slower", "<<<64,256>>>": "neutral", softmax: "faster", fused_adam: "unmatched", backward: "neutral" };
		for (const [name, colour] of Object.entries(expected)) assert.equal(await tint(frame(name)), colour, name);
		assert.equal(await frame("copy host to device").count(), 0);
		await frame("<<<512,256>>>").hover();
		assert.match(await page.textContent("#pointed"), /^void gemm<float, 128>.*slower: 4\d\d µs → 4\d\d µs per launch/);

		await frame("update").press("Enter");
		assert.equal(await frame("softmax").count(), 0);
		await page.getByLabel("before").check();
		assert.deepEqual([await frame(/^adam/).count(), await frame("fused_adam").count()], [1, 0]);
		await page.keyboard.press("Escape");
		assert.equal(await frame("softmax").count(), 1);
	}));

test("two like runs colour nothing", () =>
	visit("diff night-1-0.data night-2-0.data", "alike", async () => {
		await frame("set_up").hover();
		assert.match(await page.textContent("#pointed"), /^set_up100(\.0)?% resized, or too rare or noisy to judge/);
		await frame("step").click();
		const frames = await page.locator("#flame button").all();
		assert.deepEqual([...new Set(await Promise.all(frames.map(tint)))], ["neutral"]);
	}));

test("the trend has a line for each model, and flags the night of the slowdown", () =>
	visit(`trend ${fs.readdirSync(inFolder("")).filter((name) => name.startsWith("night")).join(" ")}`, "trend", async () => {
		assert.match(await page.textContent("#answer"), /^14 series: 1 slower than before/);
		const card = page.locator(".card").first();
		assert.match(await card.innerText(), /gemm.*Made-up GPU: .*▲ \+\d\d\.\d% since 2025-03-09.*Newer made-up GPU/s);
		assert.deepEqual([await card.locator(".course").count(), await page.locator(".mark.slower").count()], [2, 1]);
		await card.getByRole("img", { name: "2025-03-12 01:00" }).focus();
		assert.match(await card.locator(".readout").textContent(), /^2025-03-12.*900 launches.*on like runs/);
		assert.match(await page.textContent("#runs"), /night-9-0\.data▲ 1Driver: for CUDA 12\.4 → for CUDA 12\.8/);
		await page.getByLabel("Filter kernels").fill("ADAM");
		assert.deepEqual((await page.locator(".card h3").allTextContents()).sort(), ["adam", "fused_adam"]);
	}));

test("both pages name the filters that they were written with", async () => {
	for (const command of ["diff before.data after.data", "trend night-1-0.data night-2-0.data"])
		await visit(`${command} --kernel gemm|adam --time 0..`, "filtered", async () =>
			assert.match(await page.textContent("#filters"), /: --kernel 'gemm\|adam' --time 0\.\.$/),
		);
});

test("the diff of a job explains its step with the rows of --json", () =>
	visit("diff job-1 job-4", "job", async () => {
		assert.match(await page.textContent("#answer"), /^The step is slower: \+50\.0%.*idle time on rank 5/);
		const { step } = JSON.parse(gpusample("diff job-1 job-4 --json").output);
		for (const key of ["parts", "ranks", "callers", "modules", "kernels"])
			assert.deepEqual(await page.locator(`#step-${key} .name`).allTextContents(), step[key].map((row) => row.label.replace("\u202e", "\ufffd")));
		assert.match(await page.textContent("#step-ranks"), /rank 5–4(\.00)? ms\+4(\.00)? ms/);
		assert.ok((await page.textContent("#step-callers")).includes(HOSTILE));
	}));

test("the trend of a job charts its step", () =>
	visit("trend job-1 job-2 job-3 job-4", "job-trend", async () => {
		assert.match(await page.textContent("#answer"), /^The step is slower than before: \+50\.0%.*since job-4/);
		assert.equal(await page.locator("#step .mark.slower").count(), 1);
		assert.match(await page.textContent("#step .readout"), /^job-4: 15(\.0)? ms, 40 steps/);
	}));

test("hostile names and source text are text in both pages", async () => {
	const assertShown = async (selector, ...parts) => {
		const text = await page.textContent(selector);
		for (const part of parts) assert.ok(text.includes(part), `${part} in ${text}`);
	};
	await visit("diff hostile-1.data hostile.data", "hostile-diff", async () => {
		for (const selector of ["header", "#differences"]) await assertShown(selector, HOSTILE);
		await assertShown("#kernels", HOSTILE, "__proto__", "constructor");
		await assertShown("#flame", "toString", "__proto__", "constructor");
		await frame(`"'<`).first().hover();
		await assertShown("#pointed", HOSTILE);
	});
	await visit("diff source-before.data source-after.data", "hostile-source", () => assertShown("#kernels", `demo.cu:56 ${HOSTILE}`));
	await visit("trend hostile-1.data hostile-2.data hostile-3.data hostile.data", "hostile-trend", async () => {
		await assertShown(".cards", HOSTILE, "__proto__", "constructor");
		await assertShown("#runs", HOSTILE);
	});
});
