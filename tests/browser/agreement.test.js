// The page shows the values and the marks of estimates that the command line prints, under every
// filter. run.sh makes the recordings; page.test.js lists what it sets.
"use strict";

const assert = require("node:assert/strict");
const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");
const { after, before, test } = require("node:test");
const { launchBrowser, newLaptopPage, withReport } = require("./browser.js");
const { assertShows, countIn, gpusample, statsOf, textsOf } = require("./page.js");

const { SCENES, DEMO, GPUSAMPLE } = process.env;
const JOB = path.join(SCENES, "job");
const KERNEL_METRICS = ["samples", "time", "launches"];

let browser, page;
before(async () => {
	browser = await launchBrowser();
	page = await newLaptopPage(browser);
});
after(() => browser?.close());

const optionsOf = (filters) => Object.entries(filters).flatMap(([name, value]) => [`--${name}`, value]);

/** As `stats --json`, which refuses a selection that holds nothing. */
function stats(data, filters) {
	const { status, stdout, stderr } = spawnSync(GPUSAMPLE, ["stats", data, "--json", "-n", "0", ...optionsOf(filters)], { encoding: "utf8" });
	if (status === 0) return JSON.parse(stdout);
	assert.match(stderr, /no GPU work matches|holds nothing of the metric/);
	return { total: 0, estimated: false, rows: [] };
}

/** In the page: goes to each view as a link would, and reads its figures. */
function readViews(views) {
	const { document, history, dispatchEvent, PopStateEvent } = globalThis;
	const texts = (selector) => [...document.querySelectorAll(selector)].map((element) => element.textContent);
	return views.map((view) => {
		history.replaceState(null, "", `#${new URLSearchParams(view)}`);
		dispatchEvent(new PopStateEvent("popstate"));
		if (view.tab !== "kernels") return texts(view.search ? "#matched" : "#panel .amount")[0];
		const row = [...document.querySelectorAll(".kernel-row")].find((one) => one.querySelector(".opener").title === view.name);
		if (!row) return null;
		const cell = (key) => row.cells[document.getElementById(`sort-${key}`)?.parentElement.cellIndex]?.firstChild.textContent;
		const figures = { total: cell(view.metric), mean: cell("mean") };
		row.click();
		for (let more; (more = document.querySelector(".kernel-detail .call-site")?.parentElement.nextElementSibling)?.hidden === false; ) more.click();
		const amounts = texts(".kernel-detail .call-site .count").map((text) => text.split(", ")[1]);
		return { ...figures, callers: texts(".kernel-detail .call-site .link").map((label, i) => [label, amounts[i]]) };
	});
}

const totalOf = ({ total, estimated }) => ({ value: total, estimated });

/** A caller as the page labels it, which is without a function's parameters. */
const labelOf = (row) => `${row.function.replace(/(?<=\w)\(.*/, "")}${row.line ? ` (${path.basename(row.file)}:${row.line})` : ""}`;

async function compareKernel(data, filters, view, name, what) {
	const table = stats(data, { ...filters, kernel: `^${name.replace(/\W/g, ".")}$`, by: "caller" });
	const [shown] = await page.evaluate(readViews, [{ ...view, tab: "kernels", name }]);
	assertShows(shown?.total, totalOf(table), `${what}, ${name}`);
	if (!table.total) return null;
	const rows = table.rows.filter((row) => row.value);
	assert.deepEqual(shown.callers.map(([label]) => label).sort(), rows.map(labelOf).sort(), `${what}, callers of ${name}`);
	for (const row of rows) assertShows(new Map(shown.callers).get(labelOf(row)), row, `${what}, ${name} from ${row.name}`);
	return shown.mean;
}

/**
 * `given` are the filters with which the page was written, and `chosen` those chosen in it. The page's
 * search stands for --under, and a row of its table for --kernel.
 */
async function compare(data, given, chosen, { kernels, frames = [], stall }) {
	const { pid, ...others } = chosen;
	for (const metric of await textsOf(page, "#metrics button")) {
		const view = { ...others, ...(pid && { process: `${pid}@node` }), metric, frame: "all" };
		const filters = { ...given, ...chosen, metric };
		const what = optionsOf(filters).join(" ");
		const searches = [...(given.under ? [] : frames), ...(stall && metric === "samples" ? [stall] : [])];
		const [root, ...found] = await page.evaluate(readViews, [view, ...searches.map((search) => ({ ...view, search }))]);
		const all = stats(data, filters);
		assertShows(root, totalOf(all), what);
		searches.forEach((search, i) => {
			if (search !== stall) return assertShows(found[i], totalOf(stats(data, { ...filters, under: search })), `${what} --under ${search}`);
			const row = stats(data, { ...filters, by: "stall" }).rows.find(({ name }) => name === stall);
			// The command line rounds each instruction's samples to whole ones, and the page only their sum.
			const instructions = stats(data, { metric, by: "instruction" }).rows.length;
			assertShows(found[i], row ?? { value: 0 }, `${what}, ${stall}`, instructions);
		});
		for (const name of KERNEL_METRICS.includes(metric) ? kernels : []) {
			const mean = await compareKernel(data, filters, view, name, what);
			const row = all.rows.find((one) => one.name === name);
			// Where the page cannot know a mean, it shows none.
			if (metric === "time" && /\d/.test(mean)) assertShows(mean, { value: row.mean_ns, estimated: row.estimated }, `${what}, mean of ${name}`, 1);
		}
	}
}

/** `data` is the recording of the one rank that `view` chooses. */
async function compareWithinKernels(data, view, hasInstructions) {
	const rowsBy = (by) => stats(data, { metric: "samples", by }).rows;
	const rows = [...rowsBy("stall").filter(({ name }) => /_/.test(name)).slice(0, 3), ...rowsBy("line").filter(({ line }) => line).slice(0, 3)];
	const found = await page.evaluate(readViews, rows.map(({ name }) => ({ ...view, metric: "samples", search: name })));
	rows.forEach((row, i) => assertShows(found[i], row, `${JSON.stringify(view)}, ${row.name}`));

	const [{ instructions }] = JSON.parse(gpusample("annotate", data, "--json", "--sass-limit", "0", "-n", "1", "--all")).kernels;
	// A wait that has several causes is split among them as it is for all ranks.
	const { line } = instructions.reduce((most, one) => (one.blamed > most.blamed ? one : most));
	const value = instructions.reduce((sum, one) => sum + (one.line === line ? one.blamed : 0), 0);
	const [caused] = await page.evaluate(readViews, [{ ...view, metric: "samples", caused: "1", search: `demo.cu:${line}` }]);
	assert.ok(Math.abs(countIn(caused) / value - 1) < (hasInstructions ? 0.02 : 0.1), `${caused} against ${value}`);

	await page.evaluate(readViews, [{ ...view, tab: "source" }]);
	const shown = await page.locator("#sass-lines .code-row:has(.count)").evaluateAll((all) => all.map((row) => [Number(row.querySelector(".line-number").textContent), row.firstChild.title]));
	const exact = shown.filter(([, text]) => !text.startsWith("≈"));
	assert.ok(shown.length > 0 && hasInstructions === (exact.length === shown.length));
	for (const [offset, text] of exact) assertShows(text, { value: instructions.find((one) => one.offset === offset).samples, estimated: false }, `at ${offset}`);
}

function agrees(name, data, given, selections, subjects) {
	test(`the page agrees with stats ${name}`, () => {
		const html = path.join(SCENES, "agreement.html");
		gpusample("report", data, "-o", html, ...optionsOf(given));
		return withReport(page, html, async () => {
			// Only text is read, and laying out and painting hundreds of views would take most of the time.
			await page.addStyleTag({ content: "body { display: none; }" });
			for (const chosen of selections) await compare(data, given, chosen, subjects);
		});
	});
}

const combined = (places, times) => places.flatMap((place) => times.map((time) => ({ ...place, ...(time && { time }) })));

test("a caller is the user's own line or, without one, the innermost outside the tensor library", () => {
	const callers = (rank) => statsOf(JOB, "--by", "caller", "--metric", "launches", "--rank", rank).rows.filter((row) => row.launches).map((row) => row.name).sort();
	assert.deepEqual(callers("0"), ["decode (train.py:3)", "encode (train.py:2)", "warm_up (train.py:1)"]);
	assert.deepEqual(callers("2"), ["decode (worker.py:3)", "encode (worker.py:2)", "warm_up (worker.py:1)"]);
});

test("the only caller of a short range is an estimate, unless every stack was taken", () => {
	const marks = (kernel) => statsOf(JOB, "--by", "caller", "--metric", "launches", "--rank", "1", "--time", "..0.5s", "--kernel", kernel).rows.map((row) => row.estimated);
	assert.deepEqual([marks("gemm"), marks("softmax")], [[true], [false]]);
});

const OF_JOB = { kernels: ["gemm", "softmax"], frames: ["encode", "MainThread"], stall: "barrier" };
// Before any limit, across a window, between two windows and after the stop, and to the end.
const TIMES = ["", "..0.5s", "0.5s..2.5s", "2s..3s", "3s.."];

agrees("by time", JOB, {}, combined([{}], [...TIMES, "0s.."]), OF_JOB);
agrees("by rank and time", JOB, {}, combined([{ rank: "1" }], TIMES), OF_JOB);
agrees("by process and time", JOB, {}, combined([{ pid: "102" }], ["", "..1s", "1s..3s", "3s.."]), OF_JOB);
agrees("by GPU, and with all filters at once", JOB, {}, combined([{ gpu: "GPU-01ab" }, { gpu: "GPU-00ab", rank: "0", pid: "100" }], ["", "1s..2s"]), OF_JOB);
agrees("in a page of one kernel", JOB, { kernel: "gemm" }, [{}, { rank: "1", time: "1s..2s" }], { ...OF_JOB, kernels: ["gemm"] });
agrees("in a page of one frame", JOB, { under: "decode" }, [{}], OF_JOB);
agrees("in a page of one range", JOB, { time: "1s..3.5s" }, [{}, { rank: "1" }, { time: "2s..3s" }], OF_JOB);
agrees("in a page of one rank", JOB, { rank: "1" }, [{}, { time: "1.25s..1.75s" }], OF_JOB);
agrees("in a page made with all filters", JOB, { kernel: "gemm|running", under: "encode", time: "1s..", rank: "0-1" }, [{}], { ...OF_JOB, kernels: ["gemm"] });
agrees("on idle time that one sample placed", path.join(SCENES, "gaps.data"), {}, [{}], { kernels: ["gemm"], frames: ["parse", "nap", "main"] });

if (DEMO) {
	const data = path.join(DEMO, "gpusample.data");
	const kernels = statsOf(data).rows.slice(0, 3).map((row) => row.name);
	agrees("on the demo", data, {}, combined([{}], ["", "0.75s..2.75s"]), { kernels, frames: ["backward_pass"], stall: "long_scoreboard" });

	for (const [job, hasInstructions] of [["two", true], ["many", false]]) {
		test(`the page has a rank's own lines and stalls, among ${job} ranks`, () => {
			const [folder, html] = [path.join(DEMO, job), path.join(SCENES, "agreement.html")];
			gpusample("report", folder, "-o", html, "--sass-limit", "0");
			assert.ok(fs.statSync(html).size < 2e6);
			return withReport(page, html, async () => {
				await page.addStyleTag({ content: "body { display: none; }" });
				for (const [rank, view] of [["0", { rank: "0" }], ["1", { gpu: "GPU-0001" }]]) await compareWithinKernels(path.join(folder, `${rank}.data`), view, hasInstructions);
			});
		});
	}
}
