# Every step is the agent's, which answers in JSON. Each step ends on all hosts before the next
# begins, so no set-up disturbs a study where hosts share a machine. The user's words travel in
# base64, where no template sees them.
- hosts: all
  gather_facts: false
  vars:
    jitcost_host:
      alias: "{{ inventory_hostname }}"
      home: "{{ jitcost_home | default('~/.local/share/jitcost-fleet') }}"
      path: "{{ jitcost_path | default('') }}"
      environment: "{{ jitcost_environment | default({}) }}"
      # Those that have answered so far share a pooled study.
      hosts: "{{ ansible_play_hosts | length }}"
    jitcost_words: "{{ jitcost_host | to_json | b64encode }} {{ jitcost_order }}"
    jitcost_python: >-
      {{ ansible_python_interpreter | default('python3') | regex_replace('^auto.*', 'python3') }}
    # Ansible would take the newest python3.N on the PATH, which can be a shim that does not run.
    ansible_interpreter_python_fallback: [python3]
  tasks:
    - block:
        - name: look
          ansible.builtin.script:
            cmd: "agent.py look {{ jitcost_words }}"
            executable: "{{ jitcost_python }}"
          register: looked

        - when: jitcost_action == "start"
          block:
            - name: copy
              ansible.builtin.copy:
                src: "{{ jitcost_exchange }}/package.zip"
                dest: "{{ (looked.stdout_lines[-1] | from_json).parcel }}"
                mode: "0600"
            - name: set up
              ansible.builtin.script:
                cmd: "agent.py set_up {{ jitcost_words }}"
                executable: "{{ jitcost_python }}"
            - name: start
              ansible.builtin.script:
                cmd: "agent.py start {{ jitcost_words }}"
                executable: "{{ jitcost_python }}"

        - when: jitcost_action == "collect"
          block:
            - name: pack
              ansible.builtin.script:
                cmd: "agent.py pack {{ jitcost_words }}"
                executable: "{{ jitcost_python }}"
            - name: fetch
              ansible.builtin.fetch:
                src: "{{ (looked.stdout_lines[-1] | from_json).parcel }}"
                dest: "{{ jitcost_exchange }}/{{ inventory_hostname | hash('sha256') }}.zip"
                flat: true
      always:
        - name: end the shared SSH connection
          ansible.builtin.meta: reset_connection
