"""Behaviour trees and what is built on them."""
