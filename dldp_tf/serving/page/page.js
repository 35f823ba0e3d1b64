// Text from the server or the user enters the page only through textContent and attributes, never as markup.
const $ = (selector, within = document) => within.querySelector(selector);
const fromTemplate = (selector) => $(selector).content.firstElementChild.cloneNode(true);

let index = null; // what the server says of its index
let query = []; // {request, preview, file?} for each picture of the person
let shown = null; // the request and the matches on display
let latestSearch = 0;
let picking = null; // the scene in the picker: {file, replaces}
let waitingScenes = [];

// The server

async function call(path, body) {
  const headers = { "Content-Type": "application/json" };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  const options = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const reply = await fetch(path, { headers, ...options }).catch(() => {
    throw new Error("The server does not answer. Check that dldp serve is running, then try again.");
  });
  if (reply.status === 401) {
    await askForToken();
    return call(path, body);
  }
  if (!reply.ok) throw new Error((await reply.json().catch(() => ({}))).error ?? `Error ${reply.status}.`);
  return reply;
}

function askForToken() {
  const dialog = $("#login");
  $("[role=status]", dialog).textContent = sessionStorage.token ? "That token was not accepted." : "";
  dialog.showModal();
  return new Promise((resolve) => {
    const keep = () => resolve((sessionStorage.token = $("input", dialog).value.trim()));
    dialog.addEventListener("close", keep, { once: true });
  });
}

function showError(message) {
  $("#error").textContent = message;
  $("#error").hidden = !message;
}

/** An event handler whose failure is shown to the user. */
const guarded = (action) => async (event) => {
  showError("");
  try {
    await action(event);
  } catch (error) {
    showError(error.message);
  }
};

async function loadIndex() {
  index = await (await call("api/index")).json();
  const counted = (count, one, many) => `${count.toLocaleString()} ${count === 1 ? one : many}`;
  const cameras = index.cameras.length ? ` from ${counted(index.cameras.length, "camera", "cameras")}` : "";
  $("#about").textContent = counted(index.appearances, "appearance", "appearances") + cameras;
  $("#period").hidden = !index.has_clocks;
  $("#cameras").hidden = !index.cameras.length;
  const boxes = [...document.querySelectorAll("#cameras input")];
  if (JSON.stringify(boxes.map((box) => box.value)) === JSON.stringify(index.cameras)) return;
  const ticked = boxes.filter((box) => box.checked).map((box) => box.value);
  $("#cameras div").replaceChildren(...index.cameras.map((value) => {
    const label = Object.assign(document.createElement("label"), { className: "check" });
    const box = { type: "checkbox", name: "camera", value, checked: ticked.includes(value) };
    label.append(Object.assign(document.createElement("input"), box), value);
    return label;
  }));
}

// The query

async function readFile(file) {
  const url = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
  const image = Object.assign(new Image(), { src: url });
  await image.decode().catch(() => {
    throw new Error(`${file.name} is not a picture that this browser can show. Use JPEG, PNG or WebP.`);
  });
  return { image, b64: url.slice(url.indexOf(",") + 1) };
}

function queryItem(file, box) {
  const [x, y, width, height] = box ?? [0, 0, file.image.naturalWidth, file.image.naturalHeight];
  const scale = 256 / Math.max(width, height);
  const size = { width: Math.ceil(width * scale), height: Math.ceil(height * scale) };
  const canvas = Object.assign(document.createElement("canvas"), size);
  canvas.getContext("2d").drawImage(file.image, x, y, width, height, 0, 0, size.width, size.height);
  return { request: { b64: file.b64, box }, preview: canvas.toDataURL(), file };
}

/** Tall, or small and upright; a phone's upright photo is neither. */
const looksLikeCrop = ({ naturalWidth: width, naturalHeight: height }) =>
  height >= 1.9 * width || (height > width && height <= 400);

/** New pictures start a new query; several at once are taken as one person. */
async function takeFiles(list) {
  const files = await Promise.all([...list].map(readFile));
  if (!files.length) return;
  waitingScenes = files.filter((file) => !looksLikeCrop(file.image));
  const crops = files.filter((file) => looksLikeCrop(file.image));
  await Promise.all([setQuery(crops.map((file) => queryItem(file))), pickNext()]);
}

function setQuery(items) {
  query = items;
  $("#clear").hidden = !query.length;
  $("#query").replaceChildren(...query.map((item) => {
    const element = fromTemplate("#query-item");
    $("img", element).src = item.preview;
    $(".pick", element).hidden = !item.file;
    $(".pick", element).onclick = guarded(() => pick(item.file, item));
    $(".remove", element).onclick = guarded(() => {
      $("#choose").focus();
      return setQuery(query.filter((other) => other !== item));
    });
    return element;
  }));
  return search();
}

// Picking a person in a scene

function place(element, [x, y, width, height]) {
  const { naturalWidth: across, naturalHeight: down } = picking.file.image;
  const share = (part, whole) => `${(100 * part) / whole}%`;
  const style = { left: share(x, across), top: share(y, down), width: share(width, across), height: share(height, down) };
  Object.assign(element.style, style);
}

async function pick(file, replaces) {
  const mine = (picking = { file, replaces });
  $("#picker").hidden = false;
  $("#scene img").src = file.image.src;
  $("#people").replaceChildren();
  $("#drawn").hidden = true;
  $("#box").reset();
  $("#picker-title").focus();
  $("#picker-status").textContent = "Looking for people… You can also drag a box around one.";
  let boxes = [];
  let problem = "Nobody was detected.";
  try {
    ({ boxes } = await (await call("api/detect", { b64: file.b64 })).json());
  } catch (error) {
    problem = error.message;
  }
  if (picking !== mine) return;
  $("#picker-status").textContent = boxes.length
    ? "Click a person, or drag a box around one."
    : `${problem} Drag a box around the person.`;
  $("#people").replaceChildren(...boxes.sort((a, b) => a[0] - b[0]).map((box, number) => {
    const button = Object.assign(document.createElement("button"), { type: "button", className: "box" });
    button.ariaLabel = `Person ${number + 1} of ${boxes.length} from the left`;
    button.style.zIndex = boxes.filter((other) => other[2] * other[3] > box[2] * box[3]).length; // small ones on top
    button.onclick = guarded(() => useBox(box));
    place(button, box);
    return button;
  }));
}

function pickNext() {
  picking = null;
  $("#picker").hidden = true;
  return waitingScenes.length ? pick(waitingScenes.shift()) : null;
}

function useBox(box) {
  if (!picking) return null;
  const { file, replaces } = picking;
  $("#results-title").focus();
  return Promise.all([setQuery([...query.filter((item) => item !== replaces), queryItem(file, box)]), pickNext()]);
}

$("#scene").onpointerdown = (down) => {
  if (down.button !== 0) return;
  const { naturalWidth, naturalHeight } = picking.file.image;
  const inPixels = (event) => {
    const area = $("#scene img").getBoundingClientRect();
    const within = (share) => Math.min(1, Math.max(0, share));
    return [
      Math.round(within((event.clientX - area.left) / area.width) * naturalWidth),
      Math.round(within((event.clientY - area.top) / area.height) * naturalHeight),
    ];
  };
  const [startX, startY] = inPixels(down);
  let box = null;
  onpointermove = (event) => {
    if (!box && Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) < 8) return; // still a click
    $("#scene").setPointerCapture(event.pointerId); // or the drag would end as a click on a detected person
    const [x, y] = inPixels(event);
    box = [Math.min(x, startX), Math.min(y, startY), Math.abs(x - startX) || 1, Math.abs(y - startY) || 1];
    $("#drawn").hidden = false;
    place($("#drawn"), box);
  };
  onpointerup = guarded(() => {
    onpointermove = onpointerup = null;
    return box && useBox(box);
  });
};

const typedBox = () => [...new FormData($("#box")).values()].map(Number);
$("#box").oninput = () => {
  $("#drawn").hidden = false;
  place($("#drawn"), typedBox());
};
$("#box").onsubmit = guarded((event) => {
  event.preventDefault();
  return useBox(typedBox());
});
$("#whole").onclick = guarded(() => useBox());
$("#cancel").onclick = guarded(() => {
  $("#choose").focus();
  return pickNext();
});

// Matches

function searchRequest() {
  const form = new FormData($("#filters"));
  const clock = (name) => (form.get(name) ? new Date(form.get(name)).toISOString() : null);
  return {
    query: query.map((item) => item.request),
    top_k: Number(form.get("top_k")),
    camera: form.getAll("camera"),
    since: clock("since"),
    until: clock("until"),
    same_person_only: form.has("same_person_only"),
  };
}

async function search() {
  const mine = ++latestSearch;
  $("#results").ariaBusy = "true";
  $("#status").textContent = query.length ? "Searching…" : "";
  let found = null;
  try {
    await loadIndex();
    const request = searchRequest();
    if (query.length) found = { request, ...(await (await call("api/search", request)).json()) };
  } catch (error) {
    if (mine === latestSearch) throw error;
  } finally {
    // A slow reply must not replace a newer one, and a failure must not leave the old matches under a new query.
    if (mine === latestSearch) {
      shown = found;
      showMatches();
    }
  }
}

function emptyText() {
  if (!index) return "";
  if (!index.appearances) return "The index is empty. Add pictures or video with dldp index.";
  if (!query.length) return "Drop in a picture of a person, or a whole scene, to see where they appear.";
  return shown ? "Nothing matches these filters. Try more cameras, a longer period or all matches." : "";
}

function showMatches() {
  const matches = (shown?.matches ?? []).map((match, position) => ({ ...match, rank: position + 1 }));
  if ($("#filters").elements.order.value === "time") {
    const moment = (match) => (match.clock ? Date.parse(match.clock) : 1e15 + (match.time ?? 1e9));
    matches.sort((a, b) => moment(a) - moment(b));
  }
  const same = matches.filter((match) => match.same_person).length;
  const judged = matches.some((match) => match.same_person !== null) ? `, ${same} judged the same person` : "";
  $("#status").textContent = shown ? `${matches.length} shown${judged}` : "";
  $("#empty").textContent = matches.length ? "" : emptyText();
  $("#csv").hidden = !matches.length;
  $("#results").ariaBusy = "false";
  $("#results").replaceChildren(...matches.map(matchCard));
}

function whenText(match) {
  if (match.clock) return new Date(match.clock).toLocaleString([], { dateStyle: "short", timeStyle: "medium" });
  const minutes = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
  return match.time === undefined ? "" : `${minutes(match.first_time)} to ${minutes(match.last_time)}`;
}

function matchCard(match) {
  const card = fromTemplate("#match");
  const name = match.path.split(/[\\/]/).pop();
  const mark = { true: "✓ same person", false: "below threshold", null: "" }[match.same_person];
  const texts = { rank: `#${match.rank}`, score: match.score.toFixed(3), mark, camera: match.camera, when: whenText(match), name };
  for (const [part, text] of Object.entries(texts)) $(`.${part}`, card).textContent = text ?? "";
  card.classList.toggle("same", match.same_person === true);
  $(".name", card).title = match.path;
  $("img", card).src = match.thumbnail;
  $(".open", card).ariaLabel = `Open match ${match.rank} in its frame`;
  $(".open", card).onclick = () => openFrame(match, name);
  const item = { request: { match: match.id }, preview: match.thumbnail };
  const searchWith = (others) => {
    $("#results-title").focus();
    return setQuery([...others.filter((other) => other.request.match !== match.id), item]);
  };
  $(".again", card).onclick = guarded(() => searchWith([]));
  $(".add", card).onclick = guarded(() => searchWith(query));
  return card;
}

async function openFrame(match, name) {
  const [dialog, image, status] = [$("#frame"), $("#frame img"), $("#frame [role=status]")];
  $("#frame-title").textContent = [name, match.frame && `frame ${match.frame}`, whenText(match)].filter(Boolean).join(" · ");
  dialog.dataset.match = match.id;
  status.textContent = "Loading…";
  image.hidden = true;
  dialog.showModal();
  const picture = await call(`api/matches/${match.id}/frame`).then((reply) => reply.blob(), (error) => error);
  if (dialog.dataset.match !== match.id) return;
  URL.revokeObjectURL(image.src);
  image.src = picture instanceof Blob ? URL.createObjectURL(picture) : match.thumbnail;
  image.hidden = false;
  status.textContent = picture instanceof Blob ? "" : picture.message;
}

$("#csv").onclick = guarded(async () => {
  const href = URL.createObjectURL(await (await call("api/search.csv", shown.request)).blob());
  Object.assign(document.createElement("a"), { href, download: "matches.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
});

// Wiring

$("#choose").onclick = () => $("#file").click();
$("#file").onchange = guarded(({ target }) => {
  const files = [...target.files];
  target.value = ""; // so that choosing the same file again counts as a change
  return takeFiles(files);
});
$("#clear").onclick = guarded(() => {
  waitingScenes = [];
  $("#choose").focus();
  return Promise.all([setQuery([]), pickNext()]);
});
$("#filters").onchange = guarded(({ target }) => (target.name === "order" ? showMatches() : search()));
$("#filters").onsubmit = (event) => event.preventDefault();
document.onpaste = guarded((event) => takeFiles(event.clipboardData.files));
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = guarded((event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  return takeFiles(event.dataTransfer.files);
});

guarded(search)();
