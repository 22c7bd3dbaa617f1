// Collects files and shows what the worker says. Every verdict is worded in Go,
// and reaches the page as text, never as markup.
"use strict";

const element = (id) => document.getElementById(id);

let chosen = []; // every choice; Go decides what a later one replaces
let choices = 0;
let runs = 0;
let worker = null;
let busy = false;
const cards = new Map(); // by the bundle's position

async function compileVerifier() {
  const binary = atob(element("verifier").textContent);
  const packed = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) packed[i] = binary.charCodeAt(i);
  const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  return WebAssembly.compile(await new Response(unpacked).arrayBuffer());
}

const compiled = compileVerifier();
compiled.catch(cannotStart);
const workerURL = URL.createObjectURL(new Blob([element("worker").textContent], { type: "text/javascript" }));

function cannotStart(error) {
  giveUp("The verifier cannot start.", `The browser may be too old, or this file incomplete. (${error})`);
}

function showOverall(state, tone, headline, detail = "", question = "", lines = []) {
  element("overall").dataset.state = state;
  element("overall").className = `verdict ${tone}`;
  element("question").textContent = question;
  element("headline").textContent = headline;
  element("detail").textContent = detail;
  fillList(element("totals"), lines);
  element("working").hidden = element("stop").hidden = state !== "working";
  element("clear").hidden = chosen.length === 0;
}

// Go cannot be interrupted, so a run is ended by ending its worker.
function endRun() {
  runs++;
  if (busy) {
    worker.onmessage = worker.onerror = null;
    worker.terminate();
    worker = null;
    busy = false;
  }
}

function giveUp(headline, detail) {
  endRun();
  showOverall("stopped", "warning", headline, detail);
}

function forgetReport(card) {
  URL.revokeObjectURL(card.querySelector(".save").href);
}

function forgetResults() {
  endRun();
  cards.forEach(forgetReport);
  cards.clear();
  element("packs").replaceChildren();
  element("results").replaceChildren();
  element("trust").hidden = element("passed-over").hidden = true;
}

async function check() {
  forgetResults();
  if (chosen.length === 0) return showOverall("idle", "neutral", "Nothing is checked yet.");
  showOverall("working", "neutral", "Checking…");
  element("current").textContent = "Starting the verifier";
  element("progress").removeAttribute("value");
  const run = runs;
  try {
    const module = await compiled;
    if (run !== runs) return;
    worker ??= new Worker(workerURL);
    worker.onmessage = ({ data }) => handlers[data.kind](data);
    worker.onerror = handlers.crash;
    busy = true;
    worker.postMessage({ module, chosen, profile: element("profile").value });
  } catch (error) {
    cannotStart(error);
  }
}

function fillList(list, lines) {
  list.replaceChildren();
  for (const line of lines) list.appendChild(document.createElement("li")).textContent = line;
}

// Copies a template, and gives the element of each class its text.
function fromTemplate(id, texts) {
  const copy = element(id).content.firstElementChild.cloneNode(true);
  for (const [name, text] of Object.entries(texts)) copy.querySelector(`.${name}`).textContent = text;
  return copy;
}

function showPack({ name, tone, outcome, lines, digest, advice }) {
  const card = fromTemplate("pack", { file: name, outcome, digest, advice });
  card.classList.add(tone);
  fillList(card.querySelector(".lines"), lines);
  card.querySelector(".list").hidden = !digest;
  element("packs").append(card);
}

// A blob's URL would do, but under file:// the browser refuses the links within such a page.
async function openReport(report) {
  const tab = window.open();
  tab.opener = null;
  tab.document.write(await report.text());
  tab.document.close();
}

function showResult({ position, name, about, tone, outcome, reply, lines, verdict, page, page_name: pageName }) {
  const card = fromTemplate("result", { bundle: name, about, outcome, reply });
  card.classList.add(tone);
  card.classList.toggle("plainly-valid", verdict.valid && !verdict.history);
  card.dataset.verdict = JSON.stringify(verdict);
  fillList(card.querySelector(".lines"), lines);
  card.querySelector(".buttons").hidden = !page;
  if (page) {
    const report = new Blob([page], { type: "text/html" });
    card.querySelector(".open").addEventListener("click", openReport.bind(null, report));
    Object.assign(card.querySelector(".save"), { href: URL.createObjectURL(report), download: pageName });
    for (const button of card.querySelectorAll(".button")) {
      button.setAttribute("aria-label", `${button.textContent} of ${name}`);
    }
  }
  const earlier = cards.get(position);
  cards.set(position, card);
  if (!earlier) return element("results").append(card);
  forgetReport(earlier);
  earlier.replaceWith(card);
}

const handlers = {
  plan({ passed_over: passedOver, trust, trust_advice: advice }) {
    const list = element("passed-over");
    list.hidden = passedOver.length === 0;
    list.querySelector("summary").textContent = `Other files, not checked: ${passedOver.length}`;
    fillList(list.querySelector("ul"), passedOver);
    element("trust").hidden = trust.length === 0;
    const rows = trust.map(({ name, digest }) => fromTemplate("trust-file", { file: name, digest }));
    element("trust-files").replaceChildren(...rows);
    element("trust-advice").textContent = advice;
  },
  progress({ text, share }) {
    element("current").textContent = text;
    element("progress").value = share;
  },
  pack: showPack,
  result: showResult,
  done({ tone, question, headline, detail, lines }) {
    busy = false;
    // What needs a look comes first, however many bundles there are.
    for (const tone of ["warning", "bad"]) {
      const first = document.createDocumentFragment();
      for (const card of cards.values()) if (card.classList.contains(tone)) first.append(card);
      element("results").prepend(first);
    }
    showOverall("done", tone, headline, detail, question, lines);
  },
  crash({ message }) {
    giveUp("The check did not finish.", `A very large bundle can need more memory than a browser gives; the command line has no such limit. (${message})`);
  },
};

function add(files) {
  if (files.length === 0) return;
  for (const { path, file } of files) chosen.push({ path, file, size: file.size, choice: choices });
  choices++;
  check();
}

for (const input of [element("files"), element("folder")]) {
  input.addEventListener("change", () => {
    add([...input.files].map((file) => ({ path: file.webkitRelativePath || file.name, file })));
    input.value = ""; // or choosing the same file again would do nothing
  });
}

async function filesOfHandle(handle, path = handle.name) {
  if (handle.kind === "file") return [{ path, file: await handle.getFile() }];
  const files = [];
  for await (const child of handle.values()) files.push(await filesOfHandle(child, `${path}/${child.name}`));
  return files.flat();
}

async function filesOfEntry(entry) {
  if (entry.isFile) return [{ path: entry.fullPath.slice(1), file: await new Promise((resolve, reject) => entry.file(resolve, reject)) }];
  const files = [];
  const reader = entry.createReader();
  for (;;) { // a folder is listed in batches
    const children = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (children.length === 0) return files.flat();
    for (const child of children) files.push(await filesOfEntry(child));
  }
}

async function filesOfDropped(item) {
  const entry = item.webkitGetAsEntry();
  if (!entry?.isDirectory) {
    const file = item.getAsFile();
    return [{ path: file.name, file }];
  }
  // Chromium cannot read an entry on a page from file://, and other browsers have no handles.
  return item.getAsFileSystemHandle ? filesOfHandle(await item.getAsFileSystemHandle()) : filesOfEntry(entry);
}

document.addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
});
document.addEventListener("dragleave", () => document.body.classList.remove("dragging"));
document.addEventListener("drop", async (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  // The items are gone once this handler waits, so all are started at once.
  const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
  try {
    add((await Promise.all(items.map(filesOfDropped))).flat());
  } catch (error) {
    giveUp("The dropped folder cannot be read.", `Use “Choose a folder” instead. (${error.name})`);
  }
});

element("profile").addEventListener("change", check);
element("stop").addEventListener("click", () => {
  giveUp("Stopped.", "A bundle that is not listed below was not checked.");
  element("clear").focus();
});
element("clear").addEventListener("click", () => {
  chosen = [];
  check();
  element("files").focus();
});
