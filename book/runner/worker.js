// Python lives in this worker, so the page stays alive while a program runs, and can end it.
let started;

async function start({ pyodide: indexURL, modules }) {
  const { loadPyodide } = await import(`${indexURL}pyodide.mjs`);
  const pyodide = await loadPyodide({ indexURL });
  pyodide.unpackArchive(Uint8Array.from(atob(modules), (c) => c.charCodeAt(0)), "zip");
  return pyodide.pyimport("run_cell").run;
}

onmessage = async ({ data }) => {
  let run;
  try {
    run = await (started ??= start(data));
  } catch {
    return postMessage({ unavailable: true });
  }
  postMessage({ began: true });
  try {
    run(data.source, (message) => postMessage(JSON.parse(message)));
    postMessage({ done: true });
  } catch (error) {
    postMessage({ crashed: String(error).slice(0, 200) });
  }
};
