// Kept stretches: the trace in the importer of Chromium's DevTools, and the page's timeline. run.sh makes the recordings.
"use strict";

const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const { after, before, test } = require("node:test");
const { launchBrowser, newLaptopPage, withReport } = require("./browser.js");
const { gpusample, press, textOf, textsOf } = require("./page.js");
const { importTrace } = require("./trace_importer.js");

const scene = (name) => path.join(process.env.SCENES, "stretches", name);
const JOB = scene("job");
const traceOf = (...words) => JSON.parse(gpusample("export", "--format", "trace", ...words));
const slicesOf = (trace, kind) => trace.traceEvents.filter(({ ph, args }) => ph === "X" && (!kind || args.kind === kind));
const ns = (microseconds) => Math.round(microseconds * 1000);

function reportOf(name, ...words) {
	gpusample("report", scene(name), "-o", scene(`${name}.html`), ...words);
	return scene(`${name}.html`);
}

let browser, page;
before(async () => {
	browser = await launchBrowser();
	page = await newLaptopPage(browser);
});
after(() => browser?.close());

test("DevTools binds a flow from its launch to each kernel and transfer", async () => {
	const { flows, threads } = await importTrace(page, traceOf(JOB));
	const [STEPS, WORK_IN_STEP] = [8, 5];
	assert.equal(flows.length, STEPS * WORK_IN_STEP);
	assert.equal(new Set(flows.map(([, work]) => `${work.pid} ${work.tid} ${work.ts}`)).size, flows.length);
	const first = flows.filter(([launch]) => launch.pid === 100 && launch.ts < 2e6).map((ends) => ends.map(({ name, ts }) => `${name} ${ns(ts) - 1990e6}`).join(" > "));
	assert.deepEqual(first.sort(), [
		"launch [transfer] 2686666 > [copy host to device] 7000001",
		"launch gemm 0 > gemm 1000000",
		"launch gemm 0 > norm 2000000",
		"launch norm 1353333 > norm 6000001",
		"launch norm 20000 > norm 5000001",
	]);
	const names = threads.filter(({ pid }) => pid === 100).map(({ name }) => name);
	for (const name of ["spikes", "stream 7 (GPU-00ab)", "stream 7 (GPU-00ab), row 2", "transfers (GPU-00ab)", "thread 100 (worker)", "thread 100 (worker): state"]) assert.ok(names.includes(name), name);
});

test("the trace's spikes are those of the command, to the nanosecond by the wall clock", () => {
	const text = gpusample("export", "--format", "trace", JOB);
	const [trace, base] = [JSON.parse(text), BigInt(/"baseTimeNanoseconds":(\d+)/.exec(text)[1])];
	const listed = gpusample("spikes", "--json", JOB);
	const walls = [...listed.matchAll(/"wall_ns": ?(\d+)/g)].map(([, digits]) => BigInt(digits));
	const marks = slicesOf(trace, "spike").sort((a, b) => b.dur - a.dur);
	assert.deepEqual(
		marks.map(({ ts, dur, args }) => [base + BigInt(ns(ts)), ns(dur), args.cause]),
		JSON.parse(listed).rows.map((row, i) => [walls[i], row.duration_ns, row.cause]),
	);
	assert.deepEqual(marks.map(({ ts }) => ns(ts)), [2000e6, 2511e6, 6501e6 + 123]);
	assert.notEqual(marks[0].pid, marks[2].pid);
	assert.deepEqual(slicesOf(trace, "sample")[0].args.stack.slice(1), ["evict (serve.py:4)"]);
	assert.equal(slicesOf(trace, "kernel").find(({ dur }) => dur === 400e3).args.caller, "decode (serve.py:2)");
	assert.equal(slicesOf(trace, "launch").length, 8 * 4);
	assert.deepEqual(slicesOf(trace, "state").filter(({ name }) => name === "[running]").map(({ ts, dur }) => [ts, dur]), [[2500e3, 10e3], [2510e3, 5e3]]);
	const ends = new Map();
	for (const { pid, tid, ts, dur, name } of slicesOf(trace).filter((slice) => slice.dur > 0)) {
		assert.ok(ns(ts) >= (ends.get(`${pid} ${tid}`) ?? 0), `${name} at ${ts} overlaps another`);
		ends.set(`${pid} ${tid}`, ns(ts) + ns(dur));
	}
});

test("the filters apply to a trace, and one without stretches says why", () => {
	const kernels = (...words) => slicesOf(traceOf(JOB, ...words), "kernel").map(({ name }) => name);
	assert.equal(kernels().length, 8 * 4);
	assert.equal(kernels("--rank", "1").length, 3 * 4);
	// As in `spikes`, these two leave out the gap, and with it the step before it.
	assert.deepEqual(kernels("--kernel", "gemm"), new Array(7).fill("gemm"));
	assert.equal(kernels("--under", "decode").length, 7 * 2);
	assert.equal(kernels("--rank", "0", "--time", "..2.25s").length, 4);
	const failure = (...words) => ({ status: 1, stdout: "", stderr: new RegExp(words.join("[^]*")) });
	assert.throws(() => traceOf(path.join(process.env.SCENES, "model")), failure("holds only sums", "Record again"));
	assert.throws(() => traceOf(JOB, "--time", "..1s"), failure("the filters leave no stretch", "gpusample spikes"));
	assert.throws(() => traceOf(JOB, "--metric", "cpu"), { status: 2 });
});

const stateOf = () => Object.fromEntries(new URLSearchParams(new URL(page.url()).hash.slice(1)));
/** Goes to a view as Back does, without loading the page again. */
const follow = (hash) =>
	page.evaluate((to) => {
		globalThis.history.replaceState(null, "", to);
		globalThis.dispatchEvent(new globalThis.PopStateEvent("popstate"));
	}, hash);
const panelText = () => textOf(page, "#event-panel");

/** Where a moment lies in the first row of a lane, while `span` is in view. */
async function pointAt(lane, moment, [from, to]) {
	const { x, y, width } = await page.locator("#lane-titles li", { hasText: lane }).first().boundingBox();
	return [x + ((moment - from) / (to - from)) * width, y + 24];
}

/** Whether the canvas has there the colour that the style sheet gives that name. */
const hasColor = ([x, y], name) =>
	page.locator("#lanes-canvas").evaluate(
		(canvas, point) => {
			const { left, top } = canvas.getBoundingClientRect();
			const [...channels] = canvas.getContext("2d").getImageData(point.x - left, point.y - top, 1, 1).data;
			const wanted = canvas.ownerDocument.defaultView.getComputedStyle(canvas).getPropertyValue(`--${point.name}`);
			return channels[3] > 0 && channels.slice(0, 3).every((value, i) => Math.abs(value - parseInt(wanted.slice(1 + 2 * i, 3 + 2 * i), 16)) <= 3);
		},
		{ x, y, name },
	);

test("a mark opens its spike, and a kernel leads to its launch's stack and its source", () =>
	withReport(page, reportOf("job"), async () => {
		const { rows } = JSON.parse(gpusample("spikes", "--json", JOB));
		const marks = page.locator("#spike-marks button");
		assert.deepEqual(await marks.evaluateAll((all) => all.map((mark) => mark.title.split("\n")[1])), rows.map(({ cause }) => cause));
		const [strip, mark] = [await page.locator("#strip").boundingBox(), await marks.nth(2).boundingBox()];
		assert.ok(Math.abs((mark.x + mark.width / 2 - strip.x) / strip.width - 0.5151) < 0.002);

		await marks.first().click();
		assert.equal(await textOf(page, "#stretch-cause .amount"), rows[0].cause);
		assert.deepEqual((await textsOf(page, "#lane-titles strong")).map((name) => name.slice(0, 11)), ["stream 7 (G", "transfers (", "thread 200 ", "thread 100 "]);
		assert.match(await panelText(), /evict \[running\]≈500 ms at ≈2\.000 s.*evict serve\.py:4blocks\.sort\(\)/);
		const span = [1990e6, 2510e6];
		assert.ok(await hasColor(await pointAt("thread 200", 2.4e9, span), "state"));
		assert.ok(await hasColor(await pointAt("stream 7", 2.42e9, span), "notice"));

		await press(page, "t", "Tab", "ArrowRight", "Enter");
		assert.match(await panelText(), /gemm400 ms at 2\.511000 s.*The stack of its launch.*decode serve\.py:2graph\.replay\(\)/);
		await page.locator("#event-panel").getByRole("button", { name: "gemm, at 2.510000 s" }).click();
		assert.match(await panelText(), /^launch.*What it launchedgemm, 400 ms.*norm, 399 ms/);
		await page.getByRole("button", { name: "Source and SASS" }).click();
		assert.match(await textOf(page, "#source-kernel :checked"), /gemm/);
		await page.goBack();
		assert.ok(await page.isVisible("#lanes"));

		await page.selectOption("#rank", "1");
		assert.equal(await marks.count(), 1);
		assert.deepEqual(await textsOf(page, "#stretch-choice option"), ["spike: kernel of 300 ms at 5.001 s, rank 1", "ordinary stretch of 20.0 ms at 8.000 s, rank 1"]);
		await page.selectOption("#stretch-choice", { index: 1 });
		await page.mouse.click(...(await pointAt("transfers", 8007.5e6, [8000e6, 8020e6])));
		assert.match(await panelText(), /\[copy host to device\]1 ms at 8\.007000 sSize2 MB.*at ≈8\.003 s.*this one has none/);

		await page.locator("#leads").getByRole("button", { name: rows[0].cause }).click();
		assert.deepEqual([await textOf(page, "#stretch-cause .amount"), stateOf().rank], [rows[0].cause, undefined]);
	}));

test("of 100,000 events each can be reached, and the URL keeps the view", () =>
	withReport(page, reportOf("big.data"), async () => {
		await press(page, "s", "5");
		assert.match(await textOf(page, "#stretch-cause"), /100,000 events.*holds 3 of 5 spikes/);
		assert.equal((await textsOf(page, "#lane-titles li")).length, 6);
		const whole = [0, 1600e6];
		assert.ok(await hasColor(await pointAt("stream 10", 0.53e9, whole), "kernel"));

		// Zooming keeps the moment under the pointer, and a drag moves it.
		const [x, y] = (await pointAt("stream 9", 0.8e9, whole)).map(Math.round);
		await page.mouse.move(x, y);
		await page.keyboard.down("Control");
		await page.mouse.wheel(0, -120 * 4);
		await page.keyboard.up("Control");
		await page.waitForURL(/span=/);
		const spanNow = () => stateOf().span.split("..").map(Number);
		const [zoomed, url] = [spanNow(), page.url()];
		assert.ok(zoomed[1] - zoomed[0] === 100e6 && Math.abs(zoomed[0] - 750e6) < 2e6, url);
		await page.mouse.down();
		await page.mouse.move(x - 100, y);
		await page.mouse.up();
		await page.waitForURL((now) => now.href !== url);
		const { width } = await page.locator("#lanes-canvas").boundingBox();
		assert.ok(Math.abs(spanNow()[0] - zoomed[0] - (100 / width) * 100e6) < 1e5 && !stateOf().event);

		// Launch i is at i * 20,002 ns, and its kernel starts 5 us later on stream 7 + i % 4.
		const [start, span] = [49_994 * 20_002 + 5000, [999.8e6, 1000.1e6]];
		await follow(`#tab=stretch&brief=1&stretch=0&span=${span.join("..")}`);
		assert.ok(!(await hasColor(await pointAt("stream 9", start - 20_000, span), "device")));
		assert.ok(await hasColor(await pointAt("stream 9", start + 14_000, span), "device"));
		await page.mouse.click(...(await pointAt("stream 9", start + 7000, span)));
		assert.match(await panelText(), /^kernel, stream 9.*norm15\.17 µs at 0\.999985 s/);
		await press(page, "ArrowLeft", "Enter");
		const shown = await panelText();
		assert.match(shown, /gemm15\.16 µs at 0\.999905 s/);
		await page.reload();
		await page.waitForSelector("#lanes");
		assert.deepEqual([await panelText(), await textOf(page, "#span")], [shown, "30.33 µs in view"]);
		await press(page, "5", "Escape");
		assert.equal(await textOf(page, "#span"), "1.6 s in view");

		await page.emulateMedia({ colorScheme: "dark" });
		await page.setViewportSize({ width: 420, height: 800 });
		await follow("#tab=stretch&stretch=99&event=-1&span=9..x");
		assert.ok(await hasColor(await pointAt("stream 7", 1.3e9, whole), "notice"));
		assert.equal(await page.evaluate(() => globalThis.document.documentElement.scrollWidth), 420);
	}));

test("a page keeps the longest of many spikes, and says so", () =>
	withReport(page, reportOf("crowded.data"), async () => {
		await press(page, "5");
		assert.equal(await textOf(page, "#spikes-title"), "199 of 250 spikes: click to open");
		const options = await textsOf(page, "#stretch-choice option");
		assert.deepEqual([options[0], ...options.slice(-2)].map((text) => text.split(" at ")[0]), ["spike: gap of 500 ms", "spike: gap of 302 ms", "ordinary stretch of 20.0 ms"]);
		assert.ok(fs.statSync(scene("crowded.data.html")).size < 400_000);
	}));
