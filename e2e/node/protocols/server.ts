// One server for every protocol. A message of "work" starts a job of several requests,
// "loop" one that never ends, and any other is answered at once.
// GET /cancelled lists the agents that got their protocol's cancel call.
import express from "express";
import { a2aRoutes } from "./a2a.ts";
import { aguiRoutes } from "./agui.ts";
import { langGraphRoutes } from "./langgraph.ts";
import { modelRoutes } from "./model-server.ts";

const cancelled: string[] = [];
const onCancel = (name: string) => void cancelled.push(name);

express()
  .use(a2aRoutes(onCancel))
  .use(express.json(), aguiRoutes(), langGraphRoutes(onCancel), modelRoutes())
  .get("/cancelled", (_request, response) => void response.json(cancelled))
  .listen(Number(process.env.PORT), "127.0.0.1");
