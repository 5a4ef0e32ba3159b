// The console's own addresses. They are in the fragment, so no search reaches a proxy's log as a page view.

import { queryString } from "./api.js";

export const threadsLink = (filters = {}) => `#/threads${queryString(filters)}`;
export const failuresLink = (filters) => threadsLink({ status: "failed", ...filters });
export const threadLink = (id, turn) => `#/threads/${encodeURIComponent(id)}${queryString({ turn })}`;
export const depthLink = (id, depth) => threadLink(id) + queryString({ depth });
export const overviewLink = (choices) => `#/overview${queryString(choices)}`;
