// Pictures are decoded, cut and shrunk here. The server gets the very pixels that the page shows, and few of them.
import { call } from "./api.js";
import { element } from "./dom.js";
import { state } from "./state.js";

const CROP_SIDE = 512;
const SCENE_PIXELS = 3840 * 2160;

const base64Of = (uri) => uri.slice(uri.indexOf(",") + 1);
const fitsInRequest = (letters) => letters + 1000 < (state.index?.limits.body_bytes ?? 2 ** 20);

export const wholeOf = (picture) => [0, 0, picture.width, picture.height];

/** Tall, or small and upright; a phone's upright photo is neither. */
export const looksLikeCrop = ({ width, height }) => height >= 1.9 * width || (height > width && height <= 400);

/** An upright ImageBitmap, which the caller closes. The server converts what the browser cannot read, such as HEIC. */
export async function decode(file) {
  const inBrowser = (blob) => createImageBitmap(blob, { colorSpaceConversion: "none" });
  const byServer = async () => inBrowser(await converted(file));
  try {
    return await ((await isWebpWithExif(file)) ? byServer().catch(() => inBrowser(file)) : inBrowser(file).catch(byServer));
  } catch (error) {
    if (error.mayPass) throw error;
    const large = error.status === 413 ? ", and is too large for the server to convert" : "";
    throw new Error(`${file.name} is not a picture that this browser can read${large}. Use JPEG, PNG or WebP.`);
  }
}

/** Browsers ignore a WebP's rotation tag. */
async function isWebpWithExif(file) {
  const head = new Uint8Array(await file.slice(0, 21).arrayBuffer());
  return String.fromCharCode(...head.slice(8, 16)) === "WEBPVP8X" && Boolean(head[20] & 8);
}

async function converted(file) {
  if (!fitsInRequest((file.size * 4) / 3)) throw Object.assign(new Error(), { status: 413 });
  const reader = new FileReader();
  await new Promise((onload, onerror) => Object.assign(reader, { onload, onerror }).readAsDataURL(file));
  return call("api/picture", { body: { b64: base64Of(reader.result) }, as: "blob" });
}

/** Draws a part of a picture at no more than its own size. */
export function drawn(picture, [x, y, width, height], scale, canvas = element("canvas")) {
  [canvas.width, canvas.height] = [width, height].map((side) => Math.max(1, Math.floor(side * Math.min(1, scale))));
  const context = canvas.getContext("2d", { alpha: false });
  context.imageSmoothingQuality = "high";
  context.drawImage(picture, x, y, width, height, 0, 0, canvas.width, canvas.height);
  return canvas;
}

/** A person's crop for the query. It loses nothing unless it has to shrink. */
export function cutOut(picture, box) {
  const scale = CROP_SIDE / Math.max(box[2], box[3]);
  const canvas = drawn(picture, box, scale);
  const thumbnail = drawn(picture, box, scale / 2).toDataURL("image/jpeg");
  return { b64: base64Of(canvas.toDataURL(scale < 1 ? "image/jpeg" : "image/png", 0.95)), thumbnail, box: wholeOf(canvas) };
}

export const sceneScale = ({ width, height }, pixels = SCENE_PIXELS) =>
  Math.min(1, Math.sqrt(pixels / (width * height)), 8192 / Math.max(width, height));

/** The people in a scene, as boxes in its own pixels, from left to right. */
export async function detect(picture, signal) {
  let scale = sceneScale(picture, Math.min(SCENE_PIXELS, state.index?.limits.pixels ?? Infinity));
  const encoded = () => base64Of(drawn(picture, wholeOf(picture), scale).toDataURL("image/jpeg", 0.92));
  let b64 = encoded();
  for (; !fitsInRequest(b64.length); b64 = encoded()) scale *= 0.7;
  const { boxes } = await call("api/detect", { body: { b64 }, signal, seconds: 120 });
  return boxes.map((box) => box.map((side) => Math.round(side / scale))).sort((a, b) => a[0] - b[0]);
}
