// Lets the user say who is meant in a scene: by a detected person's crop or box, or by a box that is drawn or typed.
import { $, button, element } from "./dom.js";
import { openDialog } from "./history.js";
import { detect, drawn, sceneScale, wholeOf } from "./pictures.js";

const SLIP = 16; // screen pixels: a drag that covers less, either way, is a click
const REACH = 22; // how far beside a small person a tap still counts
const dialog = $("#picker");
const canvas = $("#scene canvas");
let scene = null; // {picture, boxes, chosen} while the picker is open

/** Resolves to a box in the picture's pixels, or to null if the user cancels. */
export function pickPerson(picture, name) {
  const mine = (scene = { picture, boxes: [], chosen: null });
  const closing = new AbortController();
  $("#picker-title").textContent = `Who are you looking for in ${name}?`;
  drawn(picture, wholeOf(picture), sceneScale(picture), canvas);
  $("#box").reset();
  $("#drawn").hidden = true;
  showPeople([], "Looking for people… You can also drag a box around one.");
  openDialog(dialog);
  detect(picture, closing.signal).then(
    (boxes) => showPeople(boxes, boxes.length ? "Choose a person, or drag a box around one." : "Nobody was detected. Drag a box around the person."),
    (error) => closing.signal.aborted || showPeople([], `${error.message} Drag a box around the person.`),
  );
  return new Promise((resolve) => {
    dialog.onclose = () => {
      closing.abort();
      canvas.width = 0;
      resolve(mine.chosen);
    };
  });
}

function choose([x, y, width, height]) {
  const inside = [x, y, Math.min(width, scene.picture.width - x), Math.min(height, scene.picture.height - y)];
  if (Math.min(inside[2], inside[3]) < 2) {
    $("#picker-status").textContent = `That box is too small, or outside the ${scene.picture.width}x${scene.picture.height} picture.`;
    return;
  }
  scene.chosen = inside;
  dialog.close();
}

function place(outline, [x, y, width, height]) {
  const share = (part, side) => `${(100 * part) / scene.picture[side]}%`;
  Object.assign(outline.style, { left: share(x, "width"), top: share(y, "height"), width: share(width, "width"), height: share(height, "height") });
  outline.hidden = false;
  return outline;
}

function light(box) {
  [...$("#outlines").children].forEach((outline, number) => outline.classList.toggle("lit", scene.boxes[number] === box));
}

/** Each person also gets a button of their own, however small or hidden their box is. */
function showPeople(boxes, status) {
  scene.boxes = boxes;
  $("#picker-status").textContent = status;
  $("#outlines").replaceChildren(...boxes.map((box) => place(element("div", { className: "box" }), box)));
  $("#found").replaceChildren(...boxes.map((box, number) => {
    const ariaLabel = `Person ${number + 1} of ${boxes.length} from the left`;
    const properties = { ariaLabel, onfocus: () => light(box), onpointerenter: () => light(box) };
    return element("li", {}, button(properties, () => choose(box), drawn(scene.picture, box, 160 / box[3])));
  }));
}

const pixelsPerPoint = () => scene.picture.width / canvas.getBoundingClientRect().width;

function pointOf(event) {
  const area = canvas.getBoundingClientRect();
  const along = (offset, side) => Math.round(Math.min(1, Math.max(0, offset / area[side])) * scene.picture[side]);
  return [along(event.clientX - area.left, "width"), along(event.clientY - area.top, "height")];
}

/** Of the boxes at or nearest to a point, the one whose middle is closest. */
function personAt([x, y]) {
  const outside = ([left, top, width, height]) => Math.hypot(Math.max(left - x, 0, x - left - width), Math.max(top - y, 0, y - top - height));
  const offCentre = ([left, top, width, height]) => Math.hypot(left + width / 2 - x, top + height / 2 - y);
  const near = scene.boxes.filter((box) => outside(box) <= REACH * pixelsPerPoint());
  return near.sort((a, b) => outside(a) - outside(b) || offCentre(a) - offCentre(b))[0];
}

let start = null; // where the pointer went down
const draws = (event) => event.pointerType !== "touch" || $("#finger input").checked;

function draggedBox(event) {
  const [x, y] = pointOf(event);
  const box = [Math.min(x, start[0]), Math.min(y, start[1]), Math.abs(x - start[0]), Math.abs(y - start[1])];
  const [width, height] = box.slice(2).map((side) => side / pixelsPerPoint());
  return { box, moved: Math.max(width, height) >= SLIP, usable: draws(event) && width >= SLIP / 2 && height >= SLIP };
}

Object.assign($("#scene"), {
  onpointerdown(event) {
    start = event.button === 0 ? pointOf(event) : null;
    this.setPointerCapture(event.pointerId);
  },
  onpointermove(event) {
    if (!start) light(personAt(pointOf(event)));
    else if (draws(event)) place($("#drawn"), draggedBox(event).box);
  },
  onpointerup(event) {
    if (!start) return;
    const { box, moved, usable } = draggedBox(event);
    const chosen = usable ? box : !moved && personAt(start);
    this.onpointercancel();
    if (chosen) choose(chosen);
  },
  onpointercancel() {
    start = null;
    $("#drawn").hidden = true;
  },
});
// Or a tap's click would land on whatever the dialog covered.
$("#scene").addEventListener("touchend", (event) => event.cancelable && event.preventDefault());

const typedBox = () => [...new FormData($("#box")).values()].map(Number);
$("#box").oninput = () => place($("#drawn"), typedBox());
$("#box").onsubmit = (event) => {
  event.preventDefault();
  choose(typedBox());
};
$("#whole").onclick = () => choose(wholeOf(scene.picture));
