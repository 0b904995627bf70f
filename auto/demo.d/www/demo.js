const $ = (selector, parent = document) => parent.querySelector(selector);
const clone = (id) => $(id).content.firstElementChild.cloneNode(true);
const count = (n, noun, plural = `${noun}s`) => `${n} ${n === 1 ? noun : plural}`;
const streamName = (facts) => (facts.stream ? `stream ${facts.stream}` : "no stream");

// The server's account of the request for this page. A client port names one TCP connection.
const page = Object.fromEntries(
  performance.getEntriesByType("navigation")[0].serverTiming.map((e) => [e.name, e.description]));
const pageId = crypto.randomUUID();
const connections = new Map();
const openSockets = new Set();
let socketsMade = 0;
let drained = 0;
let cameBack = 0;

function addLane(facts, name) {
  if (!connections.has(facts.port)) {
    const box = clone("#connection");
    box.classList.add(facts.port === page.port ? "good" : "bad");
    $("h3", box).textContent = `One TCP connection · ${facts.protocol} · client port ${facts.port}`;
    connections.set(facts.port, $("#connections").appendChild(box));
  }
  const lane = clone("#lane");
  $(".stream", lane).textContent = streamName(facts);
  $(".name", lane).textContent = name;
  return connections.get(facts.port).appendChild(lane);
}

function showVerdict() {
  const apart = [...openSockets].filter((facts) => facts.port !== page.port).length;
  const sockets = count(openSockets.size, "WebSocket");
  let verdict = `This page and ${sockets} share one HTTP/2 connection`;
  if (apart) verdict = `${apart} of ${sockets} took another connection`;
  if (!openSockets.size) verdict = "No WebSocket is open";
  $("#verdict").textContent = verdict;
  $("#advice").textContent = apart
    ? "A browser can share only an HTTP/2 connection that is open and has room. Reload to retry."
    : "";
}

function showDrain() {
  $("#drained").textContent =
    `${count(drained, "WebSocket")} got Close 1012, “service restart”, and ${cameBack} came back.`;
}

// `former` is the lane of a drained socket that this one replaces.
function openSocket(former) {
  const socket = new WebSocket(`wss://${location.host}/ws/echo?page=${pageId}`);
  socket.onerror = showVerdict;
  // The first message is the server's account of this socket; the rest are echoes.
  socket.onmessage = (hello) => follow(socket, JSON.parse(hello.data), former);
}

function follow(socket, facts, former) {
  const lane = addLane(facts, former ? $(".name", former).textContent : `WebSocket ${++socketsMade}`);
  if (former) {
    if (former.parentNode === lane.parentNode) former.before(lane);
    former.remove();
    cameBack++;
    showDrain();
  }
  const send = () => socket.readyState === WebSocket.OPEN && socket.send(performance.now());
  let echoes = 0;

  socket.onmessage = ({ data }) => {
    const time = (performance.now() - data).toFixed(1);
    $(".state", lane).textContent = `${count(++echoes, "echo", "echoes")} · ${time} ms`;
    const duration = 700 + Math.random() * 900;
    $("i", lane).animate({ left: ["100%", "0%"], opacity: [1, 1] }, duration);
    setTimeout(send, duration);
  };
  socket.onclose = ({ code, wasClean }) => {
    $(".state", lane).textContent = `${wasClean ? "closed cleanly" : "lost"} · ${code}`;
    $("button", lane).hidden = true;
    lane.classList.remove("open");
    openSockets.delete(facts);
    showVerdict();
    if (code === 1012) {
      $(".state", lane).textContent = "drained · 1012";
      drained++;
      showDrain();
      setTimeout(openSocket, 1000, lane);
    }
  };
  $("button", lane).onclick = () => socket.close(1000);
  $("button", lane).hidden = false;
  lane.classList.add("open");
  openSockets.add(facts);
  showVerdict();
  send();
}

// RFC 6455 7.1.5: 1006 stands for a connection that ended with no Close frame.
const endedCleanly = (socket) => socket.close_code !== null && socket.close_code !== 1006;

function ending(socket) {
  const item = clone("#ending");
  item.className = endedCleanly(socket) ? "good" : "bad";
  $(".stream", item).textContent = streamName(socket);
  $("b", item).textContent = endedCleanly(socket) ? `Close ${socket.close_code}`
    : socket.close_code ? "No Close" : "Still open";
  $(".state", item).textContent = count(socket.messages, "message");
  return item;
}

async function showLastReload(lastPageId) {
  const sockets = await (await fetch(`/ws/report?page=${lastPageId}`)).json();
  if (!sockets.length) return;
  $("#endings").replaceChildren(...sockets.map(ending));
  $("#summary").textContent =
    `${sockets.filter(endedCleanly).length} of ${count(sockets.length, "WebSocket")} ended with ` +
    "a Close frame. Chromium leaves a page by resetting its streams; h2ws passes on the messages " +
    "that had arrived, then tells the backend 1001, “going away”.";
  if (sockets.some((socket) => socket.close_code === null)) {
    setTimeout(showLastReload, 500, lastPageId);
  }
}

async function drain() {
  drained = cameBack = 0;
  const { url, answer } = await (await fetch(`/ws/drain?page=${pageId}`)).json();
  $("#order").textContent = `$ curl -X DELETE '${url}'\n${answer}`;
}

for (const name of document.querySelectorAll(".server")) name.textContent = page.server;
$(".state", addLane(page, "This page")).textContent = "loaded";
$("#open").onclick = () => openSocket();
$("#drain").onclick = drain;
$("#reload").onclick = () => location.reload();
for (let i = 0; i < 6; i++) openSocket();
if (sessionStorage.pageId) showLastReload(sessionStorage.pageId);
sessionStorage.pageId = pageId;
