// The alarm sound. A browser blocks audio until the user enables it with a click.
// Silencing is local to this browser: nothing is sent to the server.
"use strict";

const TONE_HZ = 880;
const BEEP_DURATION_S = 0.15;
const PATTERN_DURATION_S = 1.5;
const SILENCED_STORAGE_KEY = "navwatch-silenced";
const MAX_SILENCED_ID_COUNT = 50;

// Plays three beeps and a pause in a loop if `repeating`, or else one beep.
function playBeeps(audio, repeating) {
  const buffer = audio.createBuffer(1, PATTERN_DURATION_S * audio.sampleRate, audio.sampleRate);
  const samples = buffer.getChannelData(0);
  samples.forEach((_, i) => {
    const t_s = i / audio.sampleRate;
    const isOn = [0, 2, 4].includes(Math.floor(t_s / BEEP_DURATION_S));
    samples[i] = isOn ? 0.8 * Math.sin(2 * Math.PI * TONE_HZ * t_s) : 0;
  });
  const source = new AudioBufferSourceNode(audio, { buffer, loop: repeating });
  source.connect(audio.destination);
  source.start(0, 0, repeating ? undefined : BEEP_DURATION_S);
  return source;
}

// Returns a callback that takes the IDs of the active alarms.
function initAlarm(soundButton, silenceButton, soundOffButton) {
  let audio = null;
  let activeSound = null;
  let raisedIds = [];
  let silencedIds = [];
  const getSilencedIds = () => [
    ...new Set([
      ...(accessStorage((storage) => storage.getItem(SILENCED_STORAGE_KEY).split(" ")) ?? []),
      ...silencedIds,
    ]),
  ];

  function updateSound() {
    const isAllowed = audio?.state === "running";
    const isDue = raisedIds.some((id) => !getSilencedIds().includes(id));
    const shouldSound = isAllowed && isDue;
    if (shouldSound) activeSound ??= playBeeps(audio, true);
    else {
      activeSound?.stop();
      activeSound = null;
    }
    updateChildren(soundButton, [isAllowed ? "Sound is on" : "Sound is off"]);
    soundButton.setAttribute("aria-pressed", isAllowed);
    silenceButton.hidden = !shouldSound;
    soundOffButton.hidden = isAllowed || !isDue;
  }

  async function toggleSound() {
    if (audio?.state === "running") return audio.suspend();
    audio ??= new AudioContext();
    audio.onstatechange = updateSound;
    await audio.resume();
    playBeeps(audio, false); // a test beep for setting the volume
    updateSound();
  }

  for (const button of [soundButton, soundOffButton]) button.addEventListener("click", toggleSound);
  silenceButton.addEventListener("click", () => {
    silencedIds = [...getSilencedIds(), ...raisedIds].slice(-MAX_SILENCED_ID_COUNT);
    accessStorage((storage) => storage.setItem(SILENCED_STORAGE_KEY, silencedIds.join(" ")));
    updateSound();
  });
  return (ids) => {
    raisedIds = ids;
    updateSound();
  };
}
