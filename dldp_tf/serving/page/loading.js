// Asks the server for what the view on show needs, whenever that may have changed.
import { call, latestOnly } from "./api.js";
import { filterFields, fittedTo } from "./filters.js";
import { dropFromQuery } from "./query.js";
import { attempt, hasQuery, state, update, watch } from "./state.js";
import { counted } from "./wording.js";

export const PEOPLE_A_PAGE = 60;
const nextSignal = latestOnly();

const LOADERS = {
  async search(signal) {
    if (!hasQuery()) return { found: null };
    const { query: { pictures, confirmed, rejected }, filters } = state;
    const request = {
      query: pictures.map(({ id, b64, name, box }) => (b64 ? { b64, name, box } : { match: id })),
      confirmed: confirmed.map(({ id }) => id),
      rejected: rejected.map(({ id }) => id),
      top_k: Number(filters.count),
      same_person_only: filters.sameOnly,
      ...filterFields(),
    };
    const ids = [...request.query.flatMap(({ match }) => match ?? []), ...request.confirmed, ...request.rejected];
    const { missing } = ids.length ? await call("api/matches/missing", { body: { ids }, signal }) : { missing: [] };
    if (missing.length) {
      update({ notice: `Taken out of the query, as no longer in the index: ${counted(missing.length, "match", "matches")}.` });
      dropFromQuery(missing);
      signal.throwIfAborted();
    }
    return { found: { request, ...(await call("api/search", { body: request, signal })) } };
  },

  async people(signal) {
    const { camera, ...period } = filterFields();
    const fields = Object.entries({ ...period, offset: state.offset, limit: PEOPLE_A_PAGE });
    const parameters = new URLSearchParams([...fields, ...camera.map((name) => ["camera", name])]);
    return { people: await call(`api/people?${parameters}`, { signal, seconds: 120 }) };
  },

  person: async (signal) => ({ person: await call(`api/people/${state.personId}`, { signal, seconds: 120 }) }),
};

/** A change of the state on the way starts a newer load, which cancels this one. */
async function load() {
  const signal = nextSignal();
  update({ loading: true });
  try {
    const index = await call("api/index", { signal });
    const filters = fittedTo(index);
    update({ index });
    if (filters) update({ filters, notice: "A filter was cleared, because the index no longer has that camera or any clock time." });
    signal.throwIfAborted();
    update({ ...(await LOADERS[state.view](signal)), loading: false });
  } catch (error) {
    signal.throwIfAborted();
    update({ found: null, people: null, person: null, loading: false });
    throw error;
  }
}

export const reload = () => attempt(load);

export function keepLoaded() {
  let [pictures, personId] = [];
  watch(["view", "query", "filters", "offset", "personId"], () => {
    // What answered another question must not stay on show. Matches do stay while a choice refines them.
    const now = state.query.pictures.map(({ id }) => id).join();
    if (now !== pictures) update({ found: null });
    if (state.personId !== personId) update({ person: null });
    [pictures, personId] = [now, state.personId];
    reload();
  });
}
