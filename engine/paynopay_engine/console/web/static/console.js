// Every page works without this.

import { restoreDraft } from "./answer.js";
import "./keys.js";
import { keepFresh } from "./live.js";
import { restorePlace } from "./place.js";
import { followHeldLink } from "./sending.js";

function restore({ scrolling }) {
  restoreDraft();
  restorePlace(scrolling);
}

followHeldLink();
restore({ scrolling: true });
keepFresh(() => restore({ scrolling: false }));
