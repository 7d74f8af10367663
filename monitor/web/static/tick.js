// The live page's timer. It runs in a worker, since a hidden tab's own timers fire only once a minute.
"use strict";

setInterval(() => postMessage(null), 500);
