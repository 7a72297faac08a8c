//! Runs tegula's GPU code on the CPU, thread by thread, and reports races.
