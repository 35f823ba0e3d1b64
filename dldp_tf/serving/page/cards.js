// The parts that matches, people and their appearances are drawn from.
import { $, button, element } from "./dom.js";
import { state, update } from "./state.js";
import { openViewer } from "./viewer.js";
import { earliestFirst, fileName, spanParts } from "./wording.js";

export const line = (className, ...children) => element("p", { className }, ...children);
export const thumbnail = (seen) => element("img", { src: seen.thumbnail, alt: "" });
export const when = (seen) => line("when", ...spanParts(seen).flatMap((part) => [element("span", {}, part), " "]));

export const opener = (seen, name) =>
  button({ className: "open", ariaLabel: `Open ${name} in its frame` }, () => openViewer(seen), thumbnail(seen));

export const placeAndTime = (seen) =>
  [line("camera", seen.camera), when(seen), element("p", { className: "name", title: seen.path }, fileName(seen))];

export const checkbox = (label, properties) =>
  element("label", { className: "check" }, element("input", { type: "checkbox", ...properties }), label);

/** For merging and splitting, where the server allows changes. */
export function tick(id, name) {
  const onchange = ({ target }) => update({ ticked: target.checked ? [...state.ticked, id] : state.ticked.filter((other) => other !== id) });
  return state.index.allow_changes && checkbox("Tick", { ariaLabel: `Tick ${name}`, checked: state.ticked.includes(id), onchange });
}

/** Those with a clock time, earliest first. */
export function showRoute(panel, appearances, noteOf = () => "") {
  const stops = appearances.filter((seen) => seen.first_clock).sort(earliestFirst);
  panel.hidden = !stops.length;
  $("ol", panel).replaceChildren(...stops.map((seen) => {
    const texts = [spanParts(seen).join(" "), noteOf(seen)].map((text) => element("span", {}, text));
    const label = element("span", {}, element("strong", {}, seen.camera ?? fileName(seen)), ...texts);
    return element("li", {}, button({}, () => openViewer(seen), thumbnail(seen), label));
  }));
}
