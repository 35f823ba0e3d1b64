// Takes a frame from the user's own video, which never leaves the browser.
import { $, showBlob } from "./dom.js";
import { openDialog } from "./history.js";
import { offsetText } from "./wording.js";

const dialog = $("#moment");
const video = $("video", dialog);

export const isVideo = (file) => file.type.startsWith("video/") || /\.(mkv|avi|m?ts|dav|h?26[45]|hevc)$/i.test(file.name);

/** Resolves to {picture, name}, or to null if the user cancels. */
export async function pickMoment(file) {
  try {
    showBlob(video, file);
    await new Promise((resolve) => (video.onloadeddata = video.onerror = resolve));
    if (!video.videoWidth) {
      throw new Error(`This browser cannot play ${file.name}. Add it with dldp index and open it here, or use dldp search --at.`);
    }
    $("#moment-title").textContent = file.name;
    dialog.returnValue = "";
    openDialog(dialog);
    await new Promise((resolve) => (dialog.onclose = resolve));
    if (dialog.returnValue !== "use") return null;
    if (video.seeking) await new Promise((resolve) => (video.onseeked = resolve));
    return { picture: await createImageBitmap(video), name: `${file.name} at ${offsetText(video.currentTime)}` };
  } finally {
    showBlob(video, null);
  }
}

$("#use-moment").onclick = () => {
  video.pause();
  dialog.close("use");
};
