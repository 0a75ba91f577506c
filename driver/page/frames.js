// What each of the cross-site frames does once it has loaded: a little script and layout, as in an
// advertisement.
(function () {
  "use strict";

  const list = document.body.appendChild(document.createElement("ul"));
  for (let row = 0; row < 200; row++) {
    list.appendChild(document.createElement("li")).textContent = `Row ${row}`;
  }
  if (!list.offsetHeight) throw new Error("the frame was not laid out");
})();
