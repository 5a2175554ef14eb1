// Reads a trace with the importer of DevTools' Performance panel, which is a part of Chromium.
"use strict";

const MODULE = "devtools://devtools/bundled/models/trace/trace.js";

/** In the page. */
async function parse({ module, traceEvents }) {
	const { TraceModel, Handlers } = await import(module);
	const model = TraceModel.Model.createWithAllHandlers();
	await model.parse(traceEvents);
	const { data } = model.parsedTrace();
	const threads = Handlers.Threads.threadsInTrace(data).map(({ pid, name, entries }) => ({ pid, name, events: entries.length }));
	return { flows: data.Flows.flows, threads };
}

/** Gives the tracks that it finds, and for each flow the events that it binds that to. */
async function importTrace(page, { traceEvents }) {
	await page.goto(MODULE);
	return page.evaluate(parse, { module: MODULE, traceEvents });
}

module.exports = { importTrace };
