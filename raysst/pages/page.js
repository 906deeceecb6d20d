// What the pages share. Text only ever enters a page as a text node.

export const $ = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

export function complain(message) {
  $("error").textContent = message;
  $("error").hidden = !message;
}

// Runs an action, and shows why it failed.
export const tried = (action) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  try {
    await action(event);
  } catch (error) {
    complain(error.message);
  }
};

export async function send(path, body) {
  const token = sessionStorage.getItem("token");
  const headers = { "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${token}`;
  const options = body === undefined ? {} : { method: "POST", body: JSON.stringify(body) };
  const answer = await fetch(path, { headers, ...options }).catch(() => {
    throw new Error("The server does not answer. Start it again, and then repeat your last step.");
  });
  if (answer.status === 401) {
    if ($("login").hidden) {
      $("login").hidden = false;
      $("token").focus();
    }
    throw new Error("Enter the server's token: the value of RAYSST_TOKEN.");
  }
  if (!answer.ok) {
    const said = await answer.json().catch(() => ({}));
    throw new Error(said.error ?? `The server answered ${answer.status}.`);
  }
  return answer;
}

export const ask = async (path, body) => (await send(path, body)).json();

$("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value.trim());
  location.reload();
};
