# A phone on its home screen.
version: 1
servers:
  phone:
    domain: android
    screen: |
      [0] | android.widget.TextView | text="Mon, Mar 2" | bounds=[60,180][520,260]
      [1] | android.widget.TextView | text="Clock" | bounds=[40,1900][280,2140] | clickable
      [2] | android.widget.TextView | text="Messages" | bounds=[300,1900][540,2140] | clickable
      [3] | android.widget.TextView | text="Settings" | bounds=[560,1900][800,2140] | clickable
state:
  notes: Android 14, with a screen of 1080 by 2400. It is Monday 2026-03-02, 09:41. No other apps are installed.
  records:
    alarms:
      - {app: Clock, time: "06:45", label: Gym, enabled: true}
      - {app: Clock, time: "08:30", label: Weekend, enabled: false}
    messages:
      - {app: Messages, from: Parcel Point, text: Your parcel is in locker 12. The code is 4821.}
      - {app: Messages, from: Dental Clinic, text: See you on Thursday at 14:15.}
    settings:
      - {app: Settings, name: Wi-Fi, enabled: true}
      - {app: Settings, name: Bluetooth, enabled: false}
tasks:
  - id: locker-code
    prompt: A text message has the code for my parcel's locker. What is it?
    checks:
      - {kind: called, tool: execute_action}
      - {kind: answer, contains: "4821"}
  - id: next-alarm
    prompt: At what time will my alarm ring?
    checks:
      - {kind: answer, contains: "6:45"}
