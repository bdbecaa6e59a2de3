# An Ubuntu desktop with no window open. Tabs separate the screen's columns.
version: 1
servers:
  desktop:
    domain: os
    screen: |
      tag	name	text	class	description	position (top-left x&y)	size (w&h)
      label	Mar 2 09:41	""			(900, 0)	(120, 27)
      push-button	Files	""			(0, 40)	(70, 64)
      push-button	Text Editor	""			(0, 110)	(70, 64)
      push-button	Calendar	""			(0, 180)	(70, 64)
      icon	invoice.txt	""			(1780, 60)	(110, 100)
state:
  notes: Ubuntu 24.04 with GNOME, on a screen of 1920 by 1080. It is Monday 2026-03-02. Text files open in Text Editor.
  files:
    /home/user/Desktop/invoice.txt: |
      Invoice 2026-031, due 2026-03-16
      Total: 1,284.00 EUR
  records:
    events:
      - {app: Calendar, date: 2026-03-04, time: "10:30", title: Budget review, room: B214}
      - {app: Calendar, date: 2026-03-06, time: "15:00", title: Fire drill}
tasks:
  - id: invoice-total
    prompt: Open the invoice on the desktop. What is its total?
    checks:
      - {kind: called, tool: run_pyautogui}
      - {kind: answer, contains: "284"}
  - id: meeting-room
    prompt: In which room is the budget review, according to the calendar?
    checks:
      - {kind: answer, contains: B214}
