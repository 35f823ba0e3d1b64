// Asks for the server's token.
import { $ } from "./dom.js";

const dialog = $("#login");
let asking = null;

/** Resolves to whether one was given. Requests that are refused together share one question. */
export function askForToken() {
  asking ??= new Promise((resolve) => {
    $("[role=status]", dialog).textContent = sessionStorage.token ? "That token was not accepted." : "";
    sessionStorage.removeItem("token");
    dialog.onclose = () => {
      asking = null;
      $("form", dialog).reset();
      resolve(Boolean(sessionStorage.token));
    };
    dialog.showModal();
  });
  return asking;
}

$("form", dialog).onsubmit = (event) => {
  event.preventDefault();
  const token = $("input", dialog).value.trim();
  if (/^[!-~]+$/.test(token)) {
    sessionStorage.token = token;
    dialog.close();
  } else {
    $("[role=status]", dialog).textContent = "A token has only Latin letters, digits and punctuation. Check the keyboard's language.";
  }
};
