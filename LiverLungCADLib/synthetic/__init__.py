"""Generated CT: the phantom, and lesions that are painted or pasted into real scans."""
