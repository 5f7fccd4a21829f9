// Drives the official clients for the Python tests: a JSON command on each line, and a reply to it.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

import { HttpAgent } from "@ag-ui/client";
import {
  AbstractChat,
  DefaultChatTransport,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  validateUIMessages,
} from "ai";

// A client warns when it has had to repair or ignore what a server sent.
const warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));
console.error = () => {};

class Page {
  progress = [];
  work = Promise.resolve();

  constructor(server, id, headers) {
    Object.assign(this, { server, id, headers });
  }

  // Requests go to whichever server is current, as they do behind a load balancer.
  fetch = (path, options) => fetch(this.server + path, options);

  moveTo(server) {
    this.server = server;
  }

  async route(name, method = "GET") {
    const path = `${this.api}/${encodeURIComponent(this.id)}/${name}`;
    return (await this.fetch(path, { method, headers: this.headers })).json();
  }

  stop() {
    return this.route("stop", "POST");
  }

  async until(text) {
    for (let waited = 0; !JSON.stringify(this.screen()).includes(text); waited += 10) {
      if (waited > 60_000) throw new Error(`no ${text} in ${JSON.stringify(this.screen())}`);
      await sleep(10);
    }
  }

  async settle() {
    await this.work;
    const { progress } = this;
    return { screen: this.screen(), ...this.state(), progress, warnings: warnings.splice(0) };
  }
}

class AgUiPage extends Page {
  api = "/ag-ui";
  agent = new HttpAgent({ url: this.api, threadId: this.id, headers: this.headers, fetch: this.fetch });

  run(parameters) {
    Object.assign(this, { parameters, status: null, error: null, output: null });
    const subscriber = {
      onCustomEvent: ({ event }) => void this.progress.push(event.value),
      onRunErrorEvent: ({ event }) => {
        Object.assign(this, { status: "failed", error: `${event.code}: ${event.message}` });
      },
      onRunFinishedEvent: ({ outcome, result }) => {
        this.status = { success: "done", interrupt: "paused", cancelled: "interrupted" }[outcome];
        this.output = result ?? null;
      },
    };
    this.work = this.agent.runAgent(parameters, subscriber).catch((error) => {
      this.error ??= error.message;
    });
  }

  send(text, image = null, more = {}) {
    const source = { type: "data", mimeType: "image/png", value: image };
    const content = image ? [{ type: "text", text }, { type: "image", source }] : text;
    this.agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
    this.run({ runId: crypto.randomUUID(), ...more });
  }

  sendInstead(text) {
    const cancel = ({ id }) => ({ interruptId: id, status: "cancelled" });
    this.send(text, null, { resume: this.agent.pendingInterrupts.map(cancel) });
  }

  edit(text) {
    const index = this.agent.messages.findLastIndex(({ role }) => role === "user");
    const replaces = this.agent.messages[index].id;
    this.agent.setMessages(this.agent.messages.slice(0, index));
    this.send(text, null, { forwardedProps: { replaces } });
  }

  regenerate() {
    this.edit(this.agent.messages.findLast(({ role }) => role === "user").content);
  }

  answer(approved) {
    const entry = ({ id }) => ({ interruptId: id, status: "resolved", payload: { approved } });
    this.run({ runId: crypto.randomUUID(), resume: this.agent.pendingInterrupts.map(entry) });
  }

  async drop() {
    this.agent.abortRun();
    await this.work;
  }

  comeBack() {
    this.run(this.parameters);
  }

  async load() {
    const { messages, interrupts, status } = await this.route("messages");
    this.agent.setMessages(messages);
    this.agent.pendingInterrupts = interrupts;
    this.status = status;
  }

  state() {
    const asked = this.agent.pendingInterrupts.map(({ metadata }) => [metadata.name, metadata.arguments]);
    return { status: this.status, error: this.error, output: this.output, asked };
  }

  screen() {
    const { messages } = this.agent;
    const resultOf = (id) => messages.filter(({ toolCallId }) => toolCallId === id);
    return messages.flatMap(({ role, content, toolCalls = [] }) => {
      if (role === "tool") return [];
      if (Array.isArray(content)) {
        const files = content.filter(({ source }) => source).map(({ source }) => ["file", source.value]);
        return [...files, [role, content[0].text]];
      }
      const calls = toolCalls.map(({ id, function: call }) => {
        const result = resultOf(id).map(({ content }) => content).join("") || null;
        const denied = result?.startsWith("Error (denied)");
        return [call.name, JSON.parse(call.arguments || "{}"), denied ? "denied" : result];
      });
      return calls.length && !content ? calls : [[role, content], ...calls];
    });
  }
}

class Chat extends AbstractChat {}

class AiSdkPage extends Page {
  api = "/ai-sdk";
  chat = new Chat({
    id: this.id,
    transport: new DefaultChatTransport({ api: this.api, headers: this.headers, fetch: this.fetch }),
    onData: ({ data }) => this.progress.push(data),
    state: {
      status: "ready",
      messages: [],
      snapshot: structuredClone,
      pushMessage(message) {
        this.messages = [...this.messages, structuredClone(message)];
      },
      replaceMessage(index, message) {
        this.messages = this.messages.with(index, structuredClone(message));
      },
    },
  });

  send(text, image = null) {
    const file = { type: "file", mediaType: "image/png", url: `data:image/png;base64,${image}` };
    this.work = this.chat.sendMessage({ text, files: image ? [file] : [] });
  }

  edit(text) {
    const messageId = this.chat.messages.findLast(({ role }) => role === "user").id;
    this.work = this.chat.sendMessage({ text, messageId });
  }

  regenerate() {
    this.work = this.chat.regenerate();
  }

  async answer(approved) {
    for (const { approval } of this.requests()) {
      await this.chat.addToolApprovalResponse({ id: approval.id, approved });
    }
    // This is what pages give as `sendAutomaticallyWhen`, whose request cannot be awaited.
    if (!lastAssistantMessageIsCompleteWithApprovalResponses(this.chat)) throw new Error("not sent");
    this.work = this.chat.sendMessage();
  }

  drop() {
    return this.chat.stop();
  }

  comeBack() {
    this.work = this.chat.resumeStream();
  }

  async load() {
    const { messages } = await this.route("messages");
    this.chat.messages = messages.length ? await validateUIMessages({ messages }) : [];
  }

  requests() {
    return (this.chat.lastMessage?.parts ?? []).filter(({ state }) => state === "approval-requested");
  }

  state() {
    const { status = null, output = null } = this.chat.lastMessage?.metadata ?? {};
    const asked = this.requests().map(({ approval: { descriptor } }) => [descriptor.toolName, descriptor.input]);
    return { status, output, asked, error: this.chat.error?.message ?? null };
  }

  screen() {
    return this.chat.messages.flatMap(({ role, parts }) =>
      parts.flatMap((part) => {
        if (part.type === "step-start") return [];
        if (part.type === "file") return [["file", part.url.split(",")[1]]];
        if (!isToolUIPart(part)) return [[part.type === "text" ? role : part.type, part.text]];
        const output = typeof part.output === "object" ? JSON.stringify(part.output) : part.output;
        const result = part.state === "output-denied" ? "denied" : (output ?? part.errorText ?? null);
        return [[part.type.slice("tool-".length), part.input, result]];
      }),
    );
  }
}

const pages = [];
const open = (protocol, ...rest) => pages.push(new { "ag-ui": AgUiPage, "ai-sdk": AiSdkPage }[protocol](...rest)) - 1;

for await (const line of createInterface({ input: process.stdin })) {
  const [page, method, ...rest] = JSON.parse(line);
  try {
    const value = page === null ? open(...rest) : await pages[page][method](...rest);
    console.log(JSON.stringify({ value: value ?? null }));
  } catch (error) {
    console.log(JSON.stringify({ error: error.stack }));
  }
}
process.exit();
