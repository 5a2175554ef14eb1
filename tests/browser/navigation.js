// Links, search, inversion and narrow screens: each must end where it says, with that place's numbers.
"use strict";

const assert = require("node:assert/strict");
const { openReport } = require("./browser.js");
const { clickThrough, countIn, dragSteps, frame, gpusample, press, rowsOf, search, statsOf, switchTo, textOf, textsOf } = require("./page.js");

const CHOSEN_LINE = "#source-lines [aria-selected=true]";
const CHOSEN_INSTRUCTION = "#sass-lines [aria-selected=true]";
const SAMPLES = ["--metric", "samples"];

const amount = (page) => textOf(page, "#panel .amount");
const selected = (page) => page.locator(".frame[aria-current]");

/** The texts of the elements that are cut off or, as inline ones, reach past their parents. */
const cutOff = (page, selector) =>
	page.locator(selector).evaluateAll((all) =>
		all
			.filter((one) => one.scrollWidth > one.clientWidth + 1 || one.getBoundingClientRect().right > one.parentElement.getBoundingClientRect().right + 1)
			.map((one) => one.textContent),
	);

async function assertOnScreen(page, locator) {
	const [box, screen] = [await locator.boundingBox(), page.viewportSize()];
	assert.ok(box.y >= 0 && box.y + box.height <= screen.height && box.x >= 0 && box.x < screen.width, JSON.stringify(box));
	assert.equal(await page.locator("html").evaluate((root) => root.scrollWidth - root.clientWidth), 0);
}

async function onPhone(page, body) {
	const size = page.viewportSize();
	await page.setViewportSize({ width: 420, height: 700 });
	try {
		await body();
	} finally {
		await page.setViewportSize(size);
	}
}

function ofDemo(demoTest, data, html) {
	demoTest("inverts around the selected function, and gives call sites the frame's own amount", async (page) => {
		await switchTo(page, "samples");
		for (const name of ["lookup_embeddings", "gather_rows", "load_row"]) {
			await clickThrough(page, name);
			const upright = await amount(page);
			await press(page, "i");
			assert.equal(await selected(page).getAttribute("aria-label"), name);
			assert.equal(countIn(await amount(page)), countIn(upright), name);
			assert.ok((await rowsOf(page))[1].includes(name));
			await press(page, "i");
			assert.equal(await amount(page), upright);
		}
		await clickThrough(page, "all");
		await press(page, "i");
		await search(page, "lookup_embeddings");
		await press(page, "Enter");
		const [site] = await textsOf(page, "#panel .call-site .count");
		assert.equal(countIn(site.split(", ")[1]), countIn(await amount(page)));
	});

	demoTest("opens a finding on its own instruction, and follows its wait both ways", async (page) => {
		const [{ places }] = JSON.parse(gpusample("annotate", data, "--json", "--sass-limit", "0", "--kernel", "gather_rows")).kernels[0].advice;
		await page.click("#findings button");
		const offset = async () => Number(await textOf(page, `${CHOSEN_INSTRUCTION} .line-number`));
		assert.deepEqual([await offset(), Number(await textOf(page, `${CHOSEN_LINE} .line-number`))], [places[0].offset, places[0].line]);
		await page.click(".wait-row");
		assert.notEqual(await offset(), places[0].offset);
		await page.locator("h3:text-is('Waits for') + * .wait-row", { hasText: places[0].offset.toString(16).padStart(4, "0") }).click();
		assert.equal(await offset(), places[0].offset);
	});

	demoTest("comes back from a line without code", async (page) => {
		await press(page, "3");
		const line = () => textOf(page, `${CHOSEN_LINE} .line-number`);
		while (await page.locator(`${CHOSEN_LINE}:not(.no-code)`).count()) await press(page, "ArrowUp");
		const idle = Number(await line());
		// The second time, the URL already names the line.
		await press(page, "ArrowDown", "ArrowUp", "ArrowDown");
		assert.equal(Number(await line()), idle + 1);
	});

	demoTest("shows what a link leads to on a phone, and covers no code", (page) =>
		onPhone(page, async () => {
			await clickThrough(page, "gather_rows");
			await openReport(page, html, new URL(page.url()).hash);
			await assertOnScreen(page, selected(page));
			await page.click("#findings button");
			for (const selector of [CHOSEN_LINE, CHOSEN_INSTRUCTION]) await assertOnScreen(page, page.locator(`${selector} code`));
			for (const box of await page.locator(".pane, #code-detail > div").all()) assert.equal((await box.boundingBox()).width, 420);
			const [code, label] = await Promise.all(["code", ".inlined"].map((part) => page.locator(`${CHOSEN_INSTRUCTION} ${part}`).boundingBox()));
			assert.ok(code.x + code.width <= label.x);
			assert.match(await page.getAttribute(`${CHOSEN_INSTRUCTION} .inlined`, "title"), /\/demo\.cu:\d+$/);
			assert.deepEqual(await cutOff(page, "#code-detail :is(.chain .link, .wait-row .quiet)"), []);
		}),
	);
}

function ofScenes(sceneTest) {
	sceneTest("tells instances of a template apart, and cuts no name or line in the table", ["names.data"], async (page) => {
		const names = ["Gelu", "Tanh"].map((functor) => `vectorized_elementwise_kernel<…${functor}Functor…>`);
		assert.deepEqual(await textsOf(page, ".frame.kernel .name").then((texts) => texts.map((text) => text.match(/Gelu|Tanh/)?.[0]).filter(Boolean).sort()), ["Gelu", "Tanh"]);
		await press(page, "2");
		assert.deepEqual((await textsOf(page, ".opener")).slice(0, 2), names);
		await page.click(".opener");
		await onPhone(page, async () => assert.deepEqual(await cutOff(page, ".opener, td.caller, .call-site .link"), []));
	});

	sceneTest("keeps functions of one name in two files apart, and counts recursion once", ["names.data", "--metric", "launches"], async (page) => {
		const forwards = page.locator("#flame").getByRole("button", { name: "forward", exact: true });
		assert.equal(await forwards.count(), 2);
		await forwards.first().click();
		assert.match(await textOf(page, "#panel .place"), /in predicated_tile_access_iterator_with_a_long_name\.py/);
		assert.equal(await search(page, "descend"), "2,000 launches, 20.0% of all");
	});

	sceneTest("finds a file or a line of the host, and goes from match to match", ["names.data", "--metric", "launches"], async (page) => {
		assert.equal(await search(page, "mlp.py"), "2,000 launches, 20.0% of all");
		assert.equal(await search(page, "/job/train.py:4"), "5,000 launches, 50.0% of all");
		assert.deepEqual(await textsOf(page, ".frame.match .name"), ["main"]);
		assert.equal(await search(page, "train.py:42"), "2,000 launches, 20.0% of all");
		await search(page, "forward");
		const amounts = [];
		for (const key of ["Enter", "Enter", "Shift+Enter", "Enter", "Enter"]) {
			await press(page, key);
			amounts.push(countIn(await amount(page)));
		}
		assert.deepEqual(amounts, [5000, 2000, 5000, 2000, 5000]);
		await search(page, "layer_1234");
		await press(page, "Enter");
		assert.equal(await textOf(page, "#panel h2"), "layer_1234");
	});

	sceneTest("lists the frames that a strip stands for", ["names.data", "--metric", "launches"], async (page) => {
		const { x, y, width, height } = await frame(page, "main").boundingBox();
		await page.mouse.click(x + 0.9 * width, y + height + 3);
		assert.equal(await textOf(page, "#panel h3"), "3,000 frames too narrow to draw");
		assert.ok((await textsOf(page, "#panel .child-row .text")).every((text) => text.startsWith("layer_")));
	});

	sceneTest("leads from each idle sentence to its own function", ["starved.data"], async (page) => {
		for (const [index, name, text] of [[1, "step", "300 ms, 20.0% of all"], [0, "next_batch", "1.2 s, 80.0% of all"]]) {
			await page.locator("#leads .link").nth(index).click();
			assert.deepEqual([await textOf(page, "#panel h2"), await amount(page)], [name, text]);
		}
	});

	sceneTest("heads the page with the findings of summary", ["starved.data"], async (page, data) => {
		const { findings } = JSON.parse(gpusample("summary", data, "--json"));
		assert.equal(findings.length, 2);
		assert.deepEqual(await textsOf(page, "#leads .link"), findings.map(({ text }) => text));
		assert.deepEqual(await textsOf(page, "#leads .number"), findings.map(({ share }) => `${(100 * share).toFixed(1)}%`));
	});

	sceneTest("never shows another kernel for one that the range lacks", ["small.data", ...SAMPLES], async (page) => {
		await page.click("#findings button");
		assert.match(await textOf(page, "#source-kernel :checked"), /split$/);
		await dragSteps(page, 2, 4);
		assert.match(await page.innerText("#no-code"), /no samples of split/);
		await page.click("#findings button");
		assert.deepEqual([await page.isVisible("#all-time"), await textOf(page, ".function-row")], [false, "split"]);
	});

	sceneTest("offers a rank its own GPUs, and names all filters with a range", ["job", "--kernel", "gemm|soft", "--rank", "0-1", "--time", "1s.."], async (page, data) => {
		const gpus = async () => (await textsOf(page, "#gpu option")).slice(1).map((text) => text.split(":")[0]);
		assert.deepEqual(await gpus(), ["rank 0, GPU-00ab", "rank 0, GPU-01ab", "rank 1, GPU-10ab"]);
		await page.selectOption("#gpu", "GPU-10ab");
		await page.selectOption("#rank", "0");
		assert.deepEqual([await gpus(), await page.inputValue("#gpu")], [["rank 0, GPU-00ab", "rank 0, GPU-01ab"], ""]);
		await page.selectOption("#gpu", "GPU-01ab");
		await dragSteps(page, 0, 7);
		const hint = await textOf(page, "#range");
		assert.equal(hint, "--time 1s..2s --rank 0 --gpu GPU-01ab --kernel 'gemm|soft'");
		await switchTo(page, "launches");
		await clickThrough(page, "all");
		assert.equal(countIn(await amount(page)), statsOf(data, "--metric", "launches", ...hint.replaceAll("'", "").split(" ")).total);
	});

	sceneTest("shows the metric that the main caller follows", ["starved.data", "--metric", "idle"], async (page) => {
		await press(page, "2");
		const shown = async () => [await textOf(page, "th.caller"), await page.locator("#metrics [aria-pressed=true]").innerText()];
		assert.deepEqual(await shown(), ["Main caller, by time", "time"]);
		await page.locator("#metrics").getByText("launches").click();
		assert.deepEqual(await shown(), ["Main caller, by launches", "launches"]);
	});
}

module.exports = { ofDemo, ofScenes };
