// The dialog in which the operator confirms a doubted fix. The secret is sent once, and never stored.
"use strict";

const ACCEPT_TIMEOUT_S = 10;

// Returns a callback that takes the doubted fix as {trackId, description}, or null if there is none.
function initAcceptDialog() {
  const [dialog, tokenInput, confirmButton] = ["accept-dialog", "token", "accept-confirm"].map(getElement);
  let fix = null;
  let reviewedTrackId = null; // the server accepts only the track that the dialog has shown
  let isPending = false;
  const hasNewTrack = () => fix != null && fix.trackId !== reviewedTrackId;

  function reviewFix() {
    reviewedTrackId = fix?.trackId;
    setText("accept-error", "");
    drawDialog();
  }

  function drawDialog() {
    confirmButton.disabled = isPending || !fix;
    setText("accept-confirm", hasNewTrack() ? "Show the new fix" : "Accept the fix");
    const text = hasNewTrack() ? "The fix has changed." : fix?.description;
    setText("accept-fix", text ?? "There is no doubted fix now.");
  }

  async function sendRequest() {
    const response = await fetch("accept", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ token: tokenInput.value, doubted_track_id: reviewedTrackId }),
      signal: AbortSignal.timeout(1000 * ACCEPT_TIMEOUT_S),
    });
    return response.ok ? "" : response.text();
  }

  getElement("accept").addEventListener("click", () => {
    reviewFix();
    dialog.showModal();
  });
  getElement("accept-cancel").addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => (tokenInput.value = ""));
  dialog.querySelector("form").addEventListener("submit", async (event) => {
    event.preventDefault();
    if (hasNewTrack()) return reviewFix();
    isPending = true;
    drawDialog();
    const error = await sendRequest().catch(() => "No answer from navwatch. The fix may not be accepted.");
    isPending = false;
    setText("accept-error", error);
    if (error) drawDialog();
    else dialog.close();
  });
  return (doubtedFix) => {
    fix = doubtedFix;
    drawDialog();
  };
}
