// Reload, Back and Forward. The tab's session storage keeps the latest queries, and a history entry names its own.
import { $ } from "./dom.js";
import { state, update, watch } from "./state.js";

const KEPT_QUERIES = 5;
const stored = JSON.parse(sessionStorage.page ?? "{}");
let queries = stored.queries ?? []; // {id, query}, the latest last
let queryId = Date.now();

const entry = () => ({ queryId, view: state.view, personId: state.personId, offset: state.offset });

function save() {
  const { query, filters, order } = state;
  queries = [...queries.filter(({ id }) => id !== queryId), { id: queryId, query }].slice(-KEPT_QUERIES);
  for (let first = 0; first <= queries.length; first++) {
    try {
      return sessionStorage.setItem("page", JSON.stringify({ filters, order, queries: queries.slice(first) }));
    } catch {
      // The storage is full, so the oldest query goes.
    }
  }
}

function restore(saved) {
  const { id = queryId, query = state.query } = queries.find(({ id }) => id === saved?.queryId) ?? queries.at(-1) ?? {};
  queryId = id;
  const view = saved?.view ?? (query.pictures.length || query.confirmed.length ? "search" : "people");
  update({ query, view, personId: saved?.personId ?? null, offset: saved?.offset ?? 0, ticked: [], notice: "" });
}

/** The entry that a dialog left behind is used again, so that they do not pile up. */
const addEntry = (added) => history[history.state?.dialog ? "replaceState" : "pushState"](added, "");

/** A step that Back undoes. */
export function go(changes) {
  if (changes.query) queryId = Math.max(Date.now(), queryId + 1);
  update({ ticked: [], notice: "", ...changes });
  addEntry(entry());
}

/** Back closes it instead of leaving the page. */
export function openDialog(dialog) {
  addEntry({ ...entry(), dialog: true });
  dialog.showModal();
}

export function forgetEarlierQueries() {
  queries = [];
  save();
}

update({ filters: stored.filters ?? state.filters, order: stored.order ?? state.order });
restore(history.state);
history.replaceState(entry(), "");
watch(["query", "filters", "order"], save);
onpopstate = (event) => {
  $("dialog[open]:not(#login)")?.close();
  restore(event.state);
};
