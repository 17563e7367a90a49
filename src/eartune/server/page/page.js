import { MOST_MARKED_WORDS, marked } from "./marks.js";

const $ = selector => document.querySelector(selector);
const UNREACHABLE = "Cannot reach the server. Check the connection and that it is running, then try again.";
const megabytes = bytes => `${Number((bytes / 1e6).toPrecision(3))} MB`;
let models = {}, clip = null, running = null, recorder = null, askingForMicrophone = false;

async function call(path, options = {}) {
  // A header holds bytes, and fetch throws on a character such as a curly quote. The server compares UTF-8.
  const key = String.fromCharCode(...new TextEncoder().encode($("#key").value.trim()));
  const response = await fetch(path, { ...options, headers: key ? { Authorization: `Bearer ${key}` } : {} })
    .catch(() => { throw new Error(UNREACHABLE); });
  // A proxy answers for a server that is down, and not in JSON.
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  const message = body?.error?.message ?? `The answer (status ${response.status}) is not eartune's. ${UNREACHABLE}`;
  throw Object.assign(new Error(message), { status: response.status });
}

function show(side, content, kind = "", aside = "") {
  $(`#${side} p`).replaceChildren(content);
  $(`#${side} p`).className = kind;
  $(`#${side} h2 span`).textContent = aside;
}

function describe([tuned, base]) {
  models = base ? { base, tuned } : { tuned };
  $("#about").textContent = [tuned.id, tuned.task, tuned.language].filter(Boolean).join(" · ");
  const length = tuned.max_seconds < 120 ? `${tuned.max_seconds} s` : `${Math.floor(tuned.max_seconds / 60)} min`;
  $("#limits").textContent = `Up to ${megabytes(tuned.max_upload_bytes)} and ${length}`;
  const deaf = Object.keys(models).filter(side => !models[side].follows_prompts);
  $("#prompt").disabled = deaf.length === Object.keys(models).length;
  $("#prompt").placeholder = $("#prompt").disabled ? "" : tuned.prompt;
  $("#heeded").textContent = $("#prompt").disabled ? "Whisper takes no prompt, so there is none to change."
    : deaf.length ? `The ${deaf[0]} model is a Whisper, which ignores the prompt.` : "";
  if (!base) show("base", "There is no base model to compare with. Start the server with --base MODEL.", "note");
}

// Whether the server answers. It is asked before every upload, since it may have restarted with another key or limit.
async function connect(signal) {
  const fromForm = document.activeElement.closest("#unlock, #retry");
  try {
    describe((await call("v1/models", { signal })).data);
  } catch (error) {
    if (!signal.aborted) explain(error);
    return false;
  }
  $("#problem").textContent = "";
  $("#unlock").hidden = $("#retry").hidden = true;
  $("#trial").hidden = false;
  if (fromForm) $("#record").focus();
  return true;
}

function explain(error) {
  const key = $("#key").value, locked = error.status === 401;
  const hint = /[^ -~]/.test(key) ? " It holds a curly quote or another unusual character, perhaps from pasting." : "";
  $("#problem").textContent = !locked ? error.message
    : key ? `That is not this server's key.${hint}` : models.tuned ? "The server now needs its API key." : "";
  if (locked) {
    $("#unlock").hidden = false;
    $("#key").focus();
  }
  $("#retry").hidden = !$("#unlock").hidden;
}

async function ask(side, signal) {
  show(side, "Listening…", "note");
  const body = new FormData(), started = performance.now();
  body.set("file", clip);
  body.set("model", models[side].id);
  body.set("prompt", $("#prompt").value);
  try {
    const { text, finish_reason } = await call("v1/audio/transcriptions", { method: "POST", body, signal });
    const seconds = `${((performance.now() - started) / 1000).toFixed(1)} s`;
    show(side, text || "No text.", text ? "" : "note", finish_reason === "length" ? `cut off · ${seconds}` : seconds);
    return text;
  } catch (error) {
    if (!signal.aborted) show(side, error.message, "error");
  }
}

async function run() {
  running?.abort();
  const { signal } = running = new AbortController();
  // The last clip's answers must not pass for this one's.
  Object.keys(models).forEach(side => show(side, ""));
  $("#marks").textContent = "";
  if (!await connect(signal) || !clip) return;
  if (clip.size > models.tuned.max_upload_bytes) {
    const sizes = `${megabytes(clip.size)}, over this server's limit of ${megabytes(models.tuned.max_upload_bytes)}`;
    $("#problem").textContent = `The file is ${sizes}. Compress it, split it, or raise --max-upload-mb.`;
    return;
  }
  const sides = Object.keys(models), texts = await Promise.all(sides.map(side => ask(side, signal)));
  if (signal.aborted || texts.filter(Boolean).length < 2) return;
  const withMarks = marked(texts);
  withMarks?.forEach((nodes, index) => $(`#${sides[index]} p`).replaceChildren(nodes));
  $("#marks").textContent = withMarks ? "Marked words differ between the two, case and punctuation aside."
    : `Nothing is marked: the texts differ over more than ${MOST_MARKED_WORDS.toLocaleString("en")} words.`;
}

function use(file) {
  if (!file || !models.tuned) return;
  clip = file;
  URL.revokeObjectURL($("audio").src);
  $("audio").src = URL.createObjectURL(file);
  $("figcaption").textContent = file.name;
  $("#clip").hidden = $("#again").disabled = false;
  run();
}

async function record() {
  if (recorder) return recorder.stop();
  // Disabling the button would drop the keyboard's focus.
  if (askingForMicrophone) return;
  askingForMicrophone = true;
  const button = $("#record");
  try {
    if (!navigator.mediaDevices) throw new Error("a browser records only on localhost or over https");
    // The browser's clean-up would make the recording unlike the files that the model is used on.
    const audio = { echoCancellation: false, noiseSuppression: false };
    const microphone = await navigator.mediaDevices.getUserMedia({ audio });
    recorder = new MediaRecorder(microphone);
    recorder.ondataavailable = ({ data }) => {
      microphone.getTracks().forEach(track => track.stop());
      recorder = null;
      button.textContent = "Record";
      button.classList.remove("recording");
      use(new File([data], "Your recording", { type: data.type }));
    };
    recorder.start();
    button.textContent = "Stop";
    button.classList.add("recording");
  } catch (error) {
    $("#problem").textContent = `Cannot record: ${error.message}. Drop a file instead.`;
  }
  askingForMicrophone = false;
}

const instead = action => event => { event.preventDefault(); action(event); };
$("#unlock").onsubmit = $("#asking").onsubmit = $("#retry").onclick = instead(run);
$("#record").onclick = record;
$("#choose").onclick = () => $("#file").click();
$("#file").onchange = ({ target }) => { use(target.files[0]); target.value = ""; };
document.ondragover = instead(() => $("#drop").classList.add("over"));
document.ondragleave = () => $("#drop").classList.remove("over");
document.ondrop = instead(event => { $("#drop").classList.remove("over"); use(event.dataTransfer.files[0]); });
run();
