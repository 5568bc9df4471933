export interface Line {
  sku: string;
  quantity: number;
  cents: number;
}

export interface Order {
  id: string;
  email: string;
  state: "open" | "shipped" | "cancelled";
  lines: Line[];
}

export type { Request, Response } from "express";
