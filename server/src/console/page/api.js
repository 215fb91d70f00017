// Requests to the server. The token lasts as long as the tab, and is in no URL or cookie.

const TOKEN = "deltawire-token";

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);
export const forgetToken = () => sessionStorage.removeItem(TOKEN);

export async function ask(path, method = "GET") {
  const headers = { "x-deltawire-console": "1" };
  if (hasToken()) headers.authorization = `Bearer ${encodeURI(sessionStorage.getItem(TOKEN))}`;
  const response = await fetch(`api/${path}`, { method, headers });
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({ error: response.statusText }));
  throw new Refused(response.status, error);
}
