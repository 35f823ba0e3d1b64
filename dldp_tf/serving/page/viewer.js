// Shows an appearance in its frame, and plays its stretch of video.
import { call, latestOnly } from "./api.js";
import { $, showBlob } from "./dom.js";
import { openDialog } from "./history.js";
import { searchFromScene } from "./query.js";
import { attempt } from "./state.js";
import { fileName, offsetText, spanParts } from "./wording.js";

const PART = 20; // seconds that are fetched at a time
const dialog = $("#viewer");
const [image, video, status] = ["img", "video", "[role=status]"].map((selector) => $(selector, dialog));
const nextSignal = latestOnly();
let seen = null;
let sourceGone = false;
let part = null; // that plays: {legs, leg, start}. A track has a leg in each file that it crosses.

async function show(media, path, waiting) {
  const signal = nextSignal();
  status.textContent = waiting;
  try {
    showBlob(media, await call(`api/matches/${seen.id}/${path}`, { as: "blob", seconds: 300, signal }));
    showBlob(media === image ? video : image, null);
    status.textContent = "";
    return true;
  } catch (error) {
    if (signal.aborted) return false;
    status.textContent = error.message;
    sourceGone = media === image && error.status === 404;
    showButtons();
    return false;
  }
}

const startsLeg = () => part.start <= part.legs[part.leg].first_time;
const endsLeg = () => part.start + PART >= part.legs[part.leg].last_time;

function showButtons() {
  $("#play").hidden = sourceGone || !seen.frame || !video.hidden;
  $("#earlier").hidden = video.hidden || (startsLeg() && part.leg === 0);
  $("#later").hidden = video.hidden || (endsLeg() && part.leg === part.legs.length - 1);
  $("#pick-here").hidden = sourceGone || !seen.box;
}

export async function openViewer(appearance) {
  seen = appearance;
  sourceGone = false;
  $("#viewer-title").textContent = [seen.camera, fileName(seen), spanParts(seen).join(" ")].filter(Boolean).join(" · ");
  showBlob(video, null);
  Object.assign(image, { src: seen.thumbnail, hidden: false });
  showButtons();
  openDialog(dialog);
  await show(image, "frame", "Loading…");
}

async function play(legs, leg, wanted) {
  const [first, last] = [Math.max(0, legs[leg].first_time - 1), legs[leg].last_time + 1];
  const from = Math.max(first, Math.min(wanted, last - PART));
  const until = Math.min(from + PART, last);
  if (!(await show(video, `clip?leg=${leg}&start=${from}&end=${until}`, "Making the clip…"))) return;
  part = { legs, leg, start: from };
  status.textContent = `${fileName(legs[leg])} from ${offsetText(from)}`;
  showButtons();
  video.focus();
  video.play().catch(() => {}); // A browser that will not start it still shows its controls.
}

$("#play").onclick = () => call(`api/matches/${seen.id}/legs`, { signal: nextSignal() }).then(
  ({ legs }) => play(legs, 0, legs[0].time - PART / 2),
  (error) => error.name === "AbortError" || (status.textContent = error.message),
);
$("#earlier").onclick = () => (startsLeg() ? play(part.legs, part.leg - 1, Infinity) : play(part.legs, part.leg, part.start - PART));
$("#later").onclick = () => (endsLeg() ? play(part.legs, part.leg + 1, 0) : play(part.legs, part.leg, part.start + PART));
video.onerror = () => (status.textContent = "This browser cannot play H.264 video.");

$("#pick-here").onclick = () => {
  const [shown, time] = video.hidden ? [seen, seen.time] : [part.legs[part.leg], part.start + video.currentTime];
  const moment = video.hidden ? "" : `&leg=${part.leg}&time=${time}`;
  const name = fileName(shown) + (seen.frame ? ` at ${offsetText(time)}` : "");
  dialog.close();
  attempt(async () => {
    const frame = await call(`api/matches/${seen.id}/frame?plain=true${moment}`, { as: "blob" });
    await searchFromScene(await createImageBitmap(frame), name);
  });
};

dialog.onclose = () => {
  if (dialog.open) return;
  nextSignal();
  for (const media of [image, video]) showBlob(media, null);
};
