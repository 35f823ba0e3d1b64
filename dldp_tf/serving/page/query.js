// The query: the user's pictures of one person, and the matches that they confirmed or rejected.
import { $, button, element, revealView } from "./dom.js";
import { forgetEarlierQueries, go } from "./history.js";
import { isVideo, pickMoment } from "./moment.js";
import { pickPerson } from "./picker.js";
import { cutOut, decode, looksLikeCrop, wholeOf } from "./pictures.js";
import { NO_FILTERS, NO_QUERY, attempt, hasQuery, state, update, watch } from "./state.js";
import { fileName } from "./wording.js";

const files = new WeakMap(); // what a picture was cut from, until a reload

const without = (ids) =>
  Object.fromEntries(Object.entries(state.query).map(([part, items]) => [part, items.filter(({ id }) => !ids.includes(id))]));

export const dropFromQuery = (ids) => update({ query: without(ids) });

/** Files a match under "confirmed" or "rejected", or with null takes that back. */
export function judge(match, choice) {
  const query = without([match.id]);
  if (choice) query[choice].push(match);
  if (choice !== "rejected") query.pictures = state.query.pictures;
  update({ query });
}

function searchAnew(pictures) {
  go({ view: "search", query: { ...NO_QUERY, pictures } });
  revealView();
}

export const searchFrom = (seen) => searchAnew(seen.map(({ id, thumbnail, path }) => ({ id, thumbnail, name: fileName({ path }) })));

async function personIn(picture, name, ask) {
  try {
    const box = ask ? await pickPerson(picture, name) : wholeOf(picture);
    // A box tells the server that the user has framed the person already.
    return box && { id: `picture ${Math.random()}`, name: name.slice(-200), ...cutOut(picture, box), ...(ask || { box: null }) };
  } finally {
    picture.close();
  }
}

export async function searchFromScene(picture, name) {
  const item = await personIn(picture, name, true);
  if (item) searchAnew([item]);
}

async function personInFile(file, askAlways) {
  const source = isVideo(file) ? await pickMoment(file) : { picture: await decode(file), name: file.name };
  const item = source && (await personIn(source.picture, source.name, askAlways || !looksLikeCrop(source.picture)));
  if (item) files.set(item, file);
  return item;
}

function add(items, replaced) {
  if (!items.length) return;
  const kept = state.query.pictures.filter((old) => old !== replaced && items.every(({ b64 }) => b64 !== old.b64));
  update({ query: { ...state.query, pictures: [...kept, ...items] } });
  if (state.view !== "search") go({ view: "search" });
  revealView();
}

/** One at a time, so that only one large picture is in memory. One that cannot be read does not stop the rest. */
async function takeFiles(list) {
  const [items, errors] = [[], []];
  for (const file of list) items.push(await personInFile(file).catch((error) => void errors.push(error)));
  add(items.filter(Boolean));
  if (errors.length) throw Object.assign(errors[0], { message: errors.map((error) => error.message).join(" ") });
}

function tile(item, name, ...buttons) {
  return element("li", {}, element("img", { src: item.thumbnail, alt: name, title: name }), ...buttons);
}

function removal(label, action) {
  return button({}, () => {
    $("#choose").focus();
    action();
  }, label);
}

watch(["query"], ({ query }) => {
  $("#clear").hidden = !hasQuery() && !query.rejected.length;
  $("#query").replaceChildren(...query.pictures.map((item) => {
    const pickAgain = () => attempt(async () => add([await personInFile(files.get(item), true)].filter(Boolean), item));
    const remove = () => update({ query: { ...state.query, pictures: state.query.pictures.filter((other) => other !== item) } });
    return tile(item, item.name, files.has(item) && button({}, pickAgain, "Pick person"), removal("Remove", remove));
  }));
  for (const choice of ["confirmed", "rejected"]) {
    $(`#${choice}`).hidden = !query[choice].length;
    $(`#${choice} ul`).replaceChildren(...query[choice].map((match) => tile(match, fileName(match), removal("Undo", () => judge(match, null)))));
  }
});

function take(list) {
  const taken = [...list];
  if (taken.length && !$("dialog[open]")) attempt(() => takeFiles(taken));
}

$("#choose").onclick = () => $("#file").click();
$("#file").onchange = ({ target }) => {
  take(target.files);
  target.value = ""; // so that choosing the same file again counts as a change
};
$("#clear").onclick = () => {
  go({ view: "people", offset: 0, query: NO_QUERY, filters: NO_FILTERS, order: "score" });
  forgetEarlierQueries();
  $("#choose").focus();
};
document.onpaste = (event) => take(event.clipboardData.files);
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  take(event.dataTransfer.files);
};
