// The tests on the report of the demo, which has real stacks, cubins and SASS.
"use strict";

const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const { openReport } = require("./browser.js");
const { clickThrough, countIn, dragSteps, frame, gpusample, press, rowsOf, search, statsOf, styleOf, switchTo, textOf, textsOf } = require("./page.js");

const SOURCE = fs.readFileSync(path.join(__dirname, "../../demo/demo.cu"), "utf8").split("\n");
const CHOSEN_LINE = "#source-lines [aria-selected=true]";
const CHOSEN_INSTRUCTION = "#sass-lines [aria-selected=true]";

const widthOf = async (locator) => (await locator.boundingBox()).width;
const percent = (part, whole) => `${((100 * part) / whole).toFixed(1)}%`;
const chosenLine = async (page) => Number(await textOf(page, `${CHOSEN_LINE} .line-number`));

module.exports = (demoTest, data, html) => {
	demoTest("opens on the answer, and every view fits a laptop's screen", async (page) => {
		assert.equal(await textOf(page, "#panel h2"), statsOf(data).rows[0].name);
		assert.match(await textOf(page, "#verdict"), /The GPU was busy (about |at least )?\d+% of the time/);
		assert.ok(await page.isDisabled("#reset"));
		assert.match((await textsOf(page, "#findings li")).join("\n"), /Memory latency demo\.cu:\d+ in gather_rows\n.*Barrier imbalance/);
		for (const [key, selectors] of [["1", ["#scroller", "#panel"]], ["2", ["#kernels"]], ["3", ["#source-lines", "#sass-lines"]]]) {
			await press(page, key);
			for (const selector of selectors) {
				const box = await page.locator(selector).boundingBox();
				assert.ok(box.height > 180 && box.y + box.height <= 769 && box.x + box.width <= 1367, selector);
			}
		}
	});

	demoTest("leads from a call site to a stall reason, and on to its code", async (page) => {
		await clickThrough(page, "main", "train_step");
		assert.ok((await textsOf(page, "#panel .excerpt .hot")).some((text) => text.includes("lookup_embeddings(")));
		await clickThrough(page, "lookup_embeddings", "gather_rows");
		assert.match(await textOf(page, "#panel .facts"), /Launches.*Mean.*Median/);
		await clickThrough(page, "load_row");
		assert.equal(await textOf(page, "#panel .badge"), "inlined device function");
		assert.equal(await textOf(page, ".stall-row .reason"), "long_scoreboard");
		await press(page, "ArrowDown", "Enter");
		const line = Number((await textOf(page, "#panel h2")).match(/demo\.cu:(\d+)$/)[1]);
		await press(page, "ArrowDown", "Enter");
		const instruction = await textOf(page, "#panel h2");
		await press(page, "ArrowDown", "Enter");
		assert.equal(await textOf(page, "#panel h2"), "long_scoreboard");

		await press(page, "3");
		assert.equal(await textOf(page, `${CHOSEN_LINE} code`), SOURCE[line - 1]);
		assert.equal((await textsOf(page, `${CHOSEN_INSTRUCTION} :is(.line-number, code)`)).join(" "), instruction);
		assert.match(await textOf(page, "#code-detail .chain"), /gather_rows \(demo\.cu:\d+\) sum \+= load_row/);
		assert.match(await textOf(page, "#code-detail .excerpt .hot"), /gather_rows<<</);
	});

	demoTest("agrees with stats, upright and inverted", async (page) => {
		const stats = statsOf(data, "--metric", "samples");
		await switchTo(page, "samples");
		await clickThrough(page, "all");
		assert.equal(countIn(await textOf(page, "#panel .amount")), stats.total);
		for (const row of stats.rows) assert.equal(await search(page, row.name.toUpperCase()), `${row.value.toLocaleString("en-US")} samples, ${percent(row.value, stats.total)} of all`);
		assert.equal(await search(page, ".*"), "No match");
		await page.click("#inverted");
		for (const by of ["stall", "line", "kernel"]) {
			const [row] = statsOf(data, "--metric", "samples", "--by", by).rows;
			await page.selectOption("#depth", by);
			await press(page, "Escape");
			await page.locator(".frame").nth(1).click();
			assert.ok((await textOf(page, "#panel h2")).endsWith(row.name), by);
			assert.equal(await textOf(page, "#panel .amount"), `${row.value.toLocaleString("en-US")} samples, ${percent(row.value, stats.total)} of all`);
		}
		assert.deepEqual((await rowsOf(page)).slice(0, 5), ["all", "gather_rows", "lookup_embeddings", "train_step", "main"]);
	});

	demoTest("divides time among lines and stalls as stats does", async (page) => {
		await page.click("#inverted");
		for (const by of ["stall", "line"]) {
			const { rows: [row], total } = statsOf(data, "--metric", "time", "--by", by);
			await page.selectOption("#depth", by);
			await press(page, "Escape");
			await page.locator(".frame").nth(1).click();
			assert.ok((await textOf(page, "#panel h2")).endsWith(row.name), by);
			assert.match(await textOf(page, "#panel .amount"), new RegExp(`^≈[\\d.]+ m?s, ≈${percent(row.value, total)} of all$`));
		}
	});

	demoTest("follows a range of the timeline as --time does", async (page) => {
		const time = await dragSteps(page, 3, 10);
		assert.equal(time, "0.75s..2.75s");
		for (const metric of ["samples", "launches"]) {
			await switchTo(page, metric);
			// The split among stacks depends on which were taken, so scenes.js checks that.
			for (const row of statsOf(data, "--time", time, "--metric", metric).rows) assert.equal(countIn(await search(page, row.name)), row.value, row.name);
		}
	});

	demoTest("goes as deep as asked, and keeps the selection", async (page) => {
		await clickThrough(page, "gather_rows");
		const deepest = async () => (await page.locator(".frame").last().getAttribute("class")).split(" ")[1];
		await page.selectOption("#depth", "kernel");
		assert.equal(await deepest(), "kernel");
		await page.selectOption("#depth", "line");
		assert.equal(await deepest(), "line");
		for (const [metric, unit, depth] of [["samples", /\d samples/, "line"], ["launches", /\d launch/, "kernel"]]) {
			await switchTo(page, metric);
			assert.match(await textOf(page, "#panel .amount"), unit);
			assert.match(await textOf(page, "#panel h2"), /gather_rows/);
			assert.equal(await deepest(), depth);
		}
	});

	demoTest("zooms, resets, and goes back and forth through the URL", async (page) => {
		const unzoomed = await widthOf(frame(page, "backward_pass"));
		await clickThrough(page, "backward_pass");
		assert.equal(await widthOf(frame(page, "backward_pass")), await widthOf(frame(page, "all")));
		assert.equal(await frame(page, "lookup_embeddings").count(), 0);
		await press(page, "o");
		const [rows, { hash }] = [await rowsOf(page), new URL(page.url())];
		assert.ok(rows.includes("main") && !rows.includes("_start"));
		await press(page, "Escape");
		assert.equal(await widthOf(frame(page, "backward_pass")), unzoomed);
		await page.goBack();
		await frame(page, "lookup_embeddings").waitFor({ state: "detached" });
		assert.deepEqual(await rowsOf(page), rows);
		await openReport(page, html, hash);
		assert.deepEqual(await rowsOf(page), rows);
		assert.equal(await textOf(page, "#panel h2"), "backward_pass(Model const&)");
	});

	demoTest("shows the limits and loops that annotate gives", async (page) => {
		const [kernel] = JSON.parse(gpusample("annotate", data, "--json", "--sass-limit", "0", "--kernel", "gather_rows")).kernels;
		await press(page, "2");
		const row = page.locator(".kernel-row", { hasText: "gather_rows" }).first();
		assert.equal(await row.locator("td.bound").textContent(), "memory latency");
		await row.click();
		assert.equal(await textOf(page, ".kernel-detail .bound"), kernel.limits.text);
		assert.ok((await textsOf(page, ".limit-row :last-child")).some((text) => text.startsWith(`${Math.round(100 * kernel.limits.occupancy)}% at most`)));
		await press(page, "3");
		const loops = kernel.loops.slice(0, 6);
		assert.ok(loops.length > 0);
		assert.deepEqual(await textsOf(page, ".loop-row .text"), loops.map((loop) => `${loop.label}: ${loop.instructions} instructions`));
		assert.deepEqual(await textsOf(page, ".loop-row .number"), loops.map((loop) => percent(loop.samples, kernel.samples)));
		await page.locator(".loop-row").first().click();
		assert.ok((await page.locator(`${CHOSEN_INSTRUCTION} .loop-bar`).first().getAttribute("title")).includes(loops[0].label));
	});

	demoTest("ties source to SASS, and steps through the hottest lines", async (page) => {
		const lines = statsOf(data, "--by", "line", "--kernel", "gather_rows");
		const hot = lines.rows.filter((row) => row.line);
		await press(page, "3");
		assert.equal(await chosenLine(page), hot[0].line);
		assert.equal(await textOf(page, `${CHOSEN_LINE} .count`), percent(hot[0].value, lines.total));
		assert.match(await page.locator(`${CHOSEN_LINE} .bar`).getAttribute("title"), /^long_scoreboard: /);
		assert.deepEqual([...new Set(await textsOf(page, "#sass-lines .linked .inlined"))], [`demo.cu:${hot[0].line}`]);
		await press(page, "n");
		assert.equal(await chosenLine(page), hot[1].line);
		await press(page, "N");
		assert.equal(await chosenLine(page), hot[0].line);

		const other = page.locator("#sass-lines .code-row:not(.linked):has(.inlined)").nth(12);
		const place = await other.locator(".inlined").textContent();
		await other.click();
		assert.equal(`demo.cu:${await chosenLine(page)}`, place);
		const offset = Number(await textOf(page, `${CHOSEN_INSTRUCTION} .line-number`));
		await press(page, "ArrowDown");
		assert.equal(Number(await textOf(page, `${CHOSEN_INSTRUCTION} .line-number`)), offset + 16);
		await page.locator("#source-lines-heat span[style='opacity: 1;']").click();
		assert.equal(await chosenLine(page), hot[0].line);
	});

	demoTest("moves waits to their causes, where the advice points", async (page) => {
		const amount = await textOf(page, "#panel .amount");
		await press(page, "w");
		assert.equal(await textOf(page, "#panel .amount"), amount);
		await press(page, "w", "3");
		assert.match(await textOf(page, ".wait-row"), /0x[0-9a-f]{4} LDG\.E R\d+, .* at demo\.cu:\d+/);
		await page.locator("#findings button", { hasText: "Barrier" }).click();
		assert.match(await textOf(page, `${CHOSEN_LINE} code`), /__syncthreads/);
		assert.match(await textOf(page, "#code-detail"), /Holds up/);
		await page.click("#code-detail .advice summary");
		assert.match(await page.locator("#code-detail .reasoning").first().innerText(), /BAR\.SYNC/);
	});

	demoTest("colours by layer or by main stall, in light and dark", async (page) => {
		const seen = new Set();
		for (const colorScheme of ["dark", "light"]) {
			await page.emulateMedia({ colorScheme });
			for (const kind of ["host", "kernel", "device", "line"]) seen.add(await styleOf(page.locator(`.frame.${kind}`).first()));
		}
		assert.equal(seen.size, 8);
		await press(page, "c");
		for (const [kernel, stall] of [["gather_rows", "long_scoreboard"], ["scale_weights", "math_pipe_throttle"]]) {
			assert.equal(await styleOf(frame(page, kernel)), await styleOf(page.locator("#legend li", { hasText: stall }).locator("i")));
		}
	});

	if (process.env.REPORT_SCREENSHOT) {
		demoTest("saves a screenshot", async (page) => {
			await page.mouse.move(0, 0);
			await page.screenshot({ path: process.env.REPORT_SCREENSHOT });
		});
	}
};
