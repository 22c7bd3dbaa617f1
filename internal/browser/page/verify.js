// Collects files and shows what the worker says. Every verdict is worded in Go,
// and reaches the page as text, never as markup.
"use strict";

const element = (id) => document.getElementById(id);

const chosen = new Map(); // by path, so that a file chosen again replaces itself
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

function showOverall(state, tone, headline, detail = "") {
  element("overall").dataset.state = state;
  element("overall").className = `verdict ${tone}`;
  element("headline").textContent = headline;
  element("detail").textContent = detail;
  element("working").hidden = element("stop").hidden = state !== "working";
  element("clear").hidden = chosen.size === 0;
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

function forgetResults() {
  endRun();
  for (const card of cards.values()) URL.revokeObjectURL(card.querySelector(".open").href);
  cards.clear();
  element("results").replaceChildren();
  element("trust").hidden = element("passed-over").hidden = true;
}

async function check() {
  forgetResults();
  if (chosen.size === 0) return showOverall("idle", "neutral", "Nothing is checked yet.");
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
    worker.postMessage({ module, chosen: [...chosen.values()], profile: element("profile").value });
  } catch (error) {
    cannotStart(error);
  }
}

function fillList(list, lines) {
  list.replaceChildren();
  for (const line of lines) list.appendChild(document.createElement("li")).textContent = line;
}

function showResult(result) {
  const card = element("result").content.firstElementChild.cloneNode(true);
  card.classList.add(result.tone);
  card.classList.toggle("plainly-valid", result.verdict.valid);
  card.dataset.verdict = JSON.stringify(result.verdict);
  card.querySelector(".bundle").textContent = result.name;
  card.querySelector(".outcome").textContent = result.outcome;
  card.querySelector(".reply").textContent = result.reply;
  fillList(card.querySelector(".lines"), result.lines);
  card.querySelector(".buttons").hidden = !result.page;
  if (result.page) {
    const url = URL.createObjectURL(new Blob([result.page], { type: "text/html" }));
    for (const link of card.querySelectorAll("a")) {
      link.href = url;
      link.setAttribute("aria-label", `${link.textContent} of ${result.name}`);
    }
    card.querySelector(".save").download = result.page_name;
  }
  cards.set(result.position, card);
  element("results").append(card);
}

const handlers = {
  plan({ passed_over: passedOver, trust }) {
    const list = element("passed-over");
    list.hidden = passedOver.length === 0;
    list.querySelector("summary").textContent = `Other files, not checked: ${passedOver.length}`;
    fillList(list.querySelector("ul"), passedOver);
    element("trust").hidden = !trust;
    for (const part of ["name", "digest", "advice"]) element(`trust-${part}`).textContent = trust?.[part];
  },
  progress({ text, share }) {
    element("current").textContent = text;
    element("progress").value = share;
  },
  result: showResult,
  conflict({ position, outcome, line, verdict }) {
    const card = cards.get(position);
    card.classList.add("bad");
    card.classList.remove("good", "neutral", "warning", "plainly-valid");
    card.dataset.verdict = JSON.stringify(verdict);
    card.querySelector(".outcome").textContent = outcome;
    const item = document.createElement("li");
    item.textContent = line;
    card.querySelector(".lines").prepend(item);
  },
  done({ tone, headline, detail }) {
    busy = false;
    // What needs a look comes first, however many bundles there are.
    for (const tone of ["warning", "bad"]) {
      const first = document.createDocumentFragment();
      for (const card of cards.values()) if (card.classList.contains(tone)) first.append(card);
      element("results").prepend(first);
    }
    showOverall("done", tone, headline, detail);
  },
  crash({ message }) {
    giveUp("The check did not finish.", `A very large bundle can need more memory than a browser gives; the command line has no such limit. (${message})`);
  },
};

function add(files) {
  if (files.length === 0) return;
  for (const { path, file } of files) chosen.set(path, { path, file, size: file.size, choice: choices });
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
  chosen.clear();
  check();
  element("files").focus();
});
