// Text from the server or the user enters the page only as text nodes and attributes, never as markup.

export const $ = (selector, within = document) => within.querySelector(selector);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

/** The first click of a double click may rearrange the page, so the second must not count. */
export const firstClick = (action) => (event) => event.detail > 1 || action(event);

export const button = (properties, action, ...children) =>
  element("button", { type: "button", onclick: firstClick(action), ...properties }, ...children);

export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Shows a blob, or nothing, in an <img> or a <video>, and frees the one before. */
export function showBlob(media, blob) {
  URL.revokeObjectURL(media.src);
  if (blob) media.src = URL.createObjectURL(blob);
  else media.removeAttribute("src");
  media.load?.();
  media.hidden = !blob;
}

/** Moves the keyboard to the view on show, and on a phone the screen too. */
export function revealView() {
  $(".view:not([hidden]) h2").focus({ preventScroll: true });
  const { top } = $(".wide").getBoundingClientRect();
  if (top < 0 || top > innerHeight / 3) $(".wide").scrollIntoView();
}
