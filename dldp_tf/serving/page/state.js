// The page's one state. Modules change it through `update`, and draw from it through `watch`.

export const NO_QUERY = {
  pictures: [], // {id, name, thumbnail}; one from the user also has b64, and any other id is a match's
  confirmed: [], // matches
  rejected: [],
};
export const NO_FILTERS = {
  cameras: [], sinceDate: "", sinceTime: "", untilDate: "", untilTime: "", count: "20", sameOnly: false, problem: "",
};

export const state = {
  view: "people", // or "search", or "person"
  index: null, // what the server says of its index
  query: NO_QUERY,
  filters: NO_FILTERS,
  order: "score",
  found: null, // the latest search: {request, matches, not_covered_text}
  offset: 0, // into the people
  people: null,
  personId: null,
  person: null,
  ticked: [], // ids of people to merge, or of appearances to split off
  loading: false,
  error: null, // {message, retry}
  notice: "",
};

const watchers = [];

export function update(changes) {
  const changed = Object.keys(changes).filter((key) => state[key] !== changes[key]);
  Object.assign(state, changes);
  for (const { keys, react } of watchers) if (keys.some((key) => changed.includes(key))) react(state);
}

/** Calls `react` now, and after each change of one of the keys. */
export function watch(keys, react) {
  watchers.push({ keys, react });
  react(state);
}

/** Runs an action and shows its failure, with a way to try again if that could help. */
export async function attempt(action) {
  update({ error: null });
  try {
    await action();
  } catch (error) {
    if (error.name === "AbortError") return;
    update({ error: { message: error.message, retry: error.mayPass ? () => attempt(action) : null } });
  }
}

export const hasQuery = () => state.query.pictures.length + state.query.confirmed.length > 0;
