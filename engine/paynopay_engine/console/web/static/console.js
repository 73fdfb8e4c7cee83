// Every page works without this.

import { restoreDraft } from "./answer.js";
import "./keys.js";
import { keepFresh } from "./live.js";
import { restorePlace } from "./place.js";

function restore() {
  restoreDraft();
  restorePlace();
}

restore();
keepFresh(restore);
