// Runs after Go's wasm_exec.js, off the page's thread, so that the page stays usable.
let started;

async function start(module) {
  const go = new Go();
  const instance = await WebAssembly.instantiate(module, go.importObject);
  // The program defines odexaCheck, and ends only if it crashes.
  go.run(instance).then(() => fail("the verifier stopped"), fail);
}

function fail(error) {
  postMessage({ kind: "crash", message: String(error) });
}

function readSlice(file, offset, length) {
  try {
    return new Uint8Array(new FileReaderSync().readAsArrayBuffer(file.slice(offset, offset + length)));
  } catch (error) {
    return error.name;
  }
}

onmessage = async ({ data: { module, chosen, profile } }) => {
  try {
    await (started ??= start(module));
    odexaCheck(chosen, profile, readSlice, (json) => postMessage(JSON.parse(json)));
  } catch (error) {
    fail(error);
  }
};
